"""What every format shares: buffers, blocks, byte ranges, errors and files."""

"""Short Beam programs to copy. Each runs as a script, and hands other flags to Beam."""

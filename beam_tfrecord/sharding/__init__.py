"""What a sink does apart from Beam: packing, dealing, naming and committing shards."""

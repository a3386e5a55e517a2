"""Reads Parquet, CSV and JSON Lines as Arrow tables, and writes Examples back as tables."""

"""Reads files of either format, without a pipeline."""

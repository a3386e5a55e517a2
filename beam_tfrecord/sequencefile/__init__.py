"""Hadoop's SequenceFile format, its codecs and its Writables."""

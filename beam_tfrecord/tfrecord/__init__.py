"""The TFRecord format: framing, compression and splitting."""

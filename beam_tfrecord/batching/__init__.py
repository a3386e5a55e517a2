"""tf.data's batching, on NumPy."""

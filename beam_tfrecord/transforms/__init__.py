"""The Beam transforms. No other layer imports Beam's model."""

"""Faster ways to compute convolutions and pools. The networks can be read without them."""

"""Networks that turn clips into features: their weights, clip geometry and fast paths."""

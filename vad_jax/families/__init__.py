"""The kinds of detector: each one's settings, examples, loss and frame scores."""

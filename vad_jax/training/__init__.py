"""The training state, the step and `fit`, on arrays."""

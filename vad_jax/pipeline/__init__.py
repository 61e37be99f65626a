"""Training examples, prepared by TFDS and read by tf.data."""

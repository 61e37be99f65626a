"""All that needs TensorFlow: TFDS builders, and examples that stream through tf.data."""

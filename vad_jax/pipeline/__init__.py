"""All that needs TensorFlow: TFDS builders, and examples that stream through tf.data."""


def ordered_key(place: int, places: int) -> int:
    """TFDS sorts one bucket of its 128-bit keys at a time, in memory, so keys must spread out."""
    return place * 2**128 // places

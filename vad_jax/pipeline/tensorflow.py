"""TensorFlow and TFDS, imported quietly and kept off the GPUs, whose memory they would take."""

import logging
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It only reads records, and this prints.

import tensorflow as tf
import tensorflow_datasets as tfds

tf.config.set_visible_devices([], "GPU")
tfds.disable_progress_bar()
logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS warns of its own deprecated calls.

__all__ = ["tf", "tfds"]

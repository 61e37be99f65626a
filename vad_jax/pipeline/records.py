"""A training set on disk, written once and read in any order by tf.data."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock

from vad_jax.data.training_set import TrainingSet
from vad_jax.files import atomic, cache_folder, write_array
from vad_jax.parallel import hosts

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It only decodes examples, and this prints.

import tensorflow as tf
import tensorflow_datasets as tfds

tf.config.set_visible_devices([], "GPU")  # It would take their memory.
logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS warns of its own deprecated calls.


class Records:
    """Random access to a training set. It is written to the cache if it is not there whole."""

    def __init__(self, source: TrainingSet) -> None:
        shape, self.dtype = source.inputs.shape, np.dtype(source.dtype)
        if self.dtype == np.uint8:  # Frames lie one above the other, in one JPEG.
            stacked = (math.prod(shape[:-2]), *shape[-2:])
            self._codec = tfds.features.Image(shape=stacked, encoding_format="jpeg")
        else:
            self._codec = tfds.features.Tensor(shape=shape, dtype=source.dtype, encoding="bytes")
        (folder := cache_folder("examples")).mkdir(parents=True, exist_ok=True)
        data, index = folder / f"{source.key}.bin", folder / f"{source.key}.npy"

        def prepare() -> None:
            with FileLock(folder / f"{source.key}.lock"):
                if not (data.exists() and index.exists()):
                    self._write(source, data, index)

        hosts.on_first(prepare)
        prepare()
        _, self._starts, self._ends, self.labels, self.lengths = np.load(index).T
        self._bytes, self.shape = np.memmap(data, mode="r"), (len(self.labels), *shape)

    def _write(self, source: TrainingSet, data: Path, index: Path) -> None:
        index.unlink(missing_ok=True)
        rows = []
        with atomic(data) as partial, partial.open("wb") as file:
            for place, example, label, length in source.generate():
                start = file.tell()
                file.write(self._codec.encode_example(example.reshape(self._codec.shape)))
                rows.append((place, start, file.tell(), label, length))
        write_array(index, np.array(sorted(rows)))

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read(np.arange(len(self.labels)))

    def read(self, indices: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The examples at each array of indices, in parallel and ahead."""

        def fetch(flat: np.ndarray) -> np.ndarray:
            records = [self._bytes[self._starts[i] : self._ends[i]].tobytes() for i in flat]
            return np.array(records, object)

        def load(index: tf.Tensor) -> tf.Tensor:
            records = tf.numpy_function(fetch, [tf.reshape(index, [-1])], tf.string)
            records.set_shape([None])
            decode, dtype = self._codec.decode_example, tf.as_dtype(self.dtype)
            examples = tf.map_fn(decode, records, fn_output_signature=dtype)
            return tf.reshape(examples, tf.concat([tf.shape(index), self.shape[1:]], axis=0))

        signature = tf.TensorSpec(None, tf.int64)
        dataset = tf.data.Dataset.from_generator(lambda: indices, output_signature=signature)
        batches = dataset.map(load, num_parallel_calls=4, deterministic=True)
        return batches.prefetch(2).as_numpy_iterator()

"""A training set, prepared once by TFDS and read in any order by tf.data."""

import math
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from vad_jax.data.training_set import TrainingSet
from vad_jax.files import cache_folder
from vad_jax.parallel import hosts
from vad_jax.pipeline import ordered_key
from vad_jax.pipeline.tensorflow import tf, tfds


class TrainingExamples(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The examples of a `TrainingSet` as ArrayRecords, in the order of their places."""

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, source: TrainingSet, data_dir: Path) -> None:
        self._source = source
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        shape, dtype = self._source.inputs.shape, self._source.dtype
        if dtype == np.uint8:  # Frames lie one above the other, in one JPEG.
            example = tfds.features.Image(
                shape=(math.prod(shape[:-2]), *shape[-2:]), encoding_format="jpeg"
            )
        else:
            example = tfds.features.Tensor(shape=shape, dtype=dtype, encoding="bytes")
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict({"example": example}),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: object) -> dict[str, Iterator[tuple[int, Any]]]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, Any]]:
        notes, shape = {}, self.info.features["example"].shape
        for place, example, label, length in self._source.generate():
            notes[place] = label, length
            yield ordered_key(place, self._source.places), {"example": example.reshape(shape)}
        self.info.metadata["labels_and_lengths"] = [notes[place] for place in sorted(notes)]


class Records:
    """Random access to a training set, which is prepared in the cache on first use."""

    def __init__(self, source: TrainingSet) -> None:
        folder = cache_folder("datasets") / source.key
        folder.mkdir(parents=True, exist_ok=True)

        def prepare() -> TrainingExamples:
            with FileLock(folder / ".lock"), redirect_stdout(StringIO()):
                builder = TrainingExamples(source, folder)
                builder.download_and_prepare()
            return builder

        if hosts.count() > 1:
            hosts.on_first(prepare)
        builder = prepare()
        self.labels, self.lengths = np.array(
            builder.info.metadata["labels_and_lengths"], np.int32
        ).T
        self.shape, self.dtype = (len(self.labels), *source.inputs.shape), np.dtype(source.dtype)
        self._features = builder.info.features
        self._records = builder.as_data_source("train").data_source

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read(np.arange(len(self.labels)))

    def read(self, indices: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The examples at each array of indices, in parallel and ahead."""

        def fetch(flat: np.ndarray) -> np.ndarray:
            return np.array(self._records.__getitems__(flat.tolist()), object)

        def decode(record: tf.Tensor) -> tf.Tensor:
            return self._features.deserialize_example(record)["example"]

        def load(index: tf.Tensor) -> tf.Tensor:
            records = tf.numpy_function(fetch, [tf.reshape(index, [-1])], tf.string)
            records.set_shape([None])
            examples = tf.map_fn(decode, records, fn_output_signature=tf.as_dtype(self.dtype))
            return tf.reshape(examples, tf.concat([tf.shape(index), self.shape[1:]], axis=0))

        dataset = tf.data.Dataset.from_generator(
            lambda: indices, output_signature=tf.TensorSpec(None, tf.int64)
        )
        return (
            dataset.map(load, num_parallel_calls=4, deterministic=True)
            .prefetch(2)
            .as_numpy_iterator()
        )

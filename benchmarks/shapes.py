"""The five shapes of data that every job is timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

WORDS = [f"{stem}{n}" for stem in ("north", "card", "mobile", "paid") for n in range(50)]


@dataclass(frozen=True)
class Shape:
    name: str
    # Feature name to (int, float or bytes; a fixed shape, or None for a variable length).
    features: dict[str, tuple[type, tuple[int, ...] | None]]
    count: int
    make_row: Callable[[np.random.Generator, int], dict]

    def __hash__(self):
        return hash((self.name, self.count))

    @cache  # noqa: B019
    def rows(self) -> list[dict]:
        """Rows of plain Python values, the same in every run."""
        random = np.random.default_rng(7)
        return [self.make_row(random, index) for index in range(self.count)]

    def spec(self, module) -> dict:
        """A feature spec made of the classes of `beam_tfrecord` or of `tf.io`."""
        import tensorflow as tf

        dtypes = {int: tf.int64, float: tf.float32, bytes: tf.string}
        return {
            name: module.VarLenFeature(dtypes[kind])
            if shape is None
            else module.FixedLenFeature(list(shape), dtypes[kind])
            for name, (kind, shape) in self.features.items()
        }

    @cache  # noqa: B019
    def records(self) -> list[bytes]:
        """The rows as Examples, serialized by protobuf."""
        import tensorflow as tf

        lists = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
        records = []
        for row in self.rows():
            example = tf.train.Example()
            for name, (kind, shape) in self.features.items():
                values = getattr(example.features.feature[name], lists[kind]).value
                values.extend([row[name]] if shape == () else row[name])
            records.append(example.SerializeToString(deterministic=True))
        return records


def _tiny(random, index):
    return {"i": index, "v": int(random.integers(1 << 40))}


def _tabular(random, index):
    ints = random.integers(0, 10 ** (1 + np.arange(16) % 6)).tolist()
    floats = random.normal(size=16).astype(np.float32).tolist()
    words = [WORDS[n].encode() for n in random.integers(len(WORDS), size=8)]
    return dict(zip(TABULAR, ints + floats + words, strict=True))


def _tokens(random, index):
    return {"ids": random.integers(50_000, size=random.integers(20, 340)).tolist()}


def _embedding(random, index):
    return {"id": index, "vector": random.normal(size=768).astype(np.float32).tolist()}


def _image(random, index):
    return {"image": random.bytes(100_000), "label": index % 1000}


TABULAR = {
    f"{stem}_{n:02}": (kind, ())
    for stem, kind, count in [("count", int, 16), ("score", float, 16), ("label", bytes, 8)]
    for n in range(count)
}

SHAPES = [
    Shape("tiny", {"i": (int, ()), "v": (int, ())}, 200_000, _tiny),
    Shape("tabular", TABULAR, 20_000, _tabular),
    Shape("tokens", {"ids": (int, None)}, 30_000, _tokens),
    Shape("embedding", {"id": (int, ()), "vector": (float, (768,))}, 6_000, _embedding),
    Shape("image", {"image": (bytes, ()), "label": (int, ())}, 500, _image),
]

"""The machine's ceiling: the rate of a large matrix product."""

from collections.abc import Iterator
from functools import cache, partial

import jax
import jax.numpy as jnp

from benchmarks.timing import GPU, Entry, Options, Row, in_turns


@cache
def _rows(toy: bool) -> list[Row]:
    size = 256 if toy else 8192 if GPU else 2048
    entries = {}
    for dtype in "float32", "bfloat16":
        x = jax.random.normal(jax.random.key(0), (size, size), dtype)
        wide = None if GPU else "float32"
        dot = jax.jit(partial(jnp.dot, precision="highest", preferred_element_type=wide))
        entries[dtype] = Entry(partial(dot, x, x), 2e-12 * size**3)
    return list(in_turns("Matrix product, TFLOP", entries, Options(toy).rounds(9, 15)))


def product(options: Options) -> Iterator[Row]:
    yield from _rows(options.toy)


def share(row: Row, gigaflop: float, precision: str, options: Options) -> Row:
    """Adds the share of the ceiling that `gigaflop` in the row's time comes to."""
    [ceiling] = (x["ms"] for x in _rows(options.toy) if x["who"] == precision)
    return row | {"note": f"{gigaflop / 1e3 * ceiling / row['ms']:.0%} of the product's rate"}

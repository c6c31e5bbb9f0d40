"""Hashes that are the same on every machine and in every release, since folds depend on them."""

import numpy as np
import pyarrow as pa

from engine.intrinsics import zeros
from engine.jit import Array, frozen, kernel


@kernel
def mix(value: np.uint64) -> np.uint64:
    """Scatter a 64-bit integer (the SplitMix64 finaliser)."""
    value = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def mix_into(hashes: Array, values: Array) -> None:
    """Mix one integer for each row into the rows' uint64 hashes."""
    for row in range(len(hashes)):
        hashes[row] = mix(hashes[row] ^ np.uint64(values[row]))


def hash_integers(values: Array, seed: int = 0) -> Array:
    hashes = np.full(len(values), mix(np.uint64(seed % 2**64)), np.uint64)
    mix_into(hashes, values)
    return hashes


def hash_text(texts: pa.Array) -> Array:
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return _hash_slices(frozen(np.frombuffer(data, np.uint8)), frozen(bounds))


@kernel
def _hash_slices(data: Array, bounds: Array) -> Array:
    hashes = zeros(len(bounds) - 1, np.uint64)
    for text in range(len(hashes)):
        for position in range(bounds[text], bounds[text + 1]):
            hashes[text] = mix(hashes[text] ^ np.uint64(data[position]))
    return hashes

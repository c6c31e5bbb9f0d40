import numpy as np
import pyarrow as pa
import pytest

from engine.dataset.hashing import hash_integers, hash_text, mix


def test_mixing_gives_the_known_outputs_of_splitmix64():
    assert mix(np.uint64(0)) == 0xE220A8397B1DCDAF
    assert mix(np.uint64(0x9E3779B97F4A7C15)) == 0x6E789E6AA1B965F4


def test_text_is_hashed_by_its_bytes_however_it_is_stored():
    texts = ["", "a", "ab", "ba", "é"]
    expected = []
    for text in texts:
        value = 0
        for byte in text.encode():
            value = int(mix(np.uint64(value ^ byte)))
        expected.append(value)
    assert len(set(expected)) == len(texts)
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        assert hash_text(pa.array(["skipped", *texts], kind)[1:]).tolist() == expected


@pytest.mark.parametrize("texts", [[], [""]])
def test_text_without_bytes_is_hashed(texts):
    assert hash_text(pa.array(texts, pa.string())).tolist() == [0] * len(texts)


@pytest.mark.parametrize("seed", [0, 1, 2, -1, 2**70 + 5])
def test_consecutive_integers_fall_evenly_into_folds_that_differ_by_seed(seed):
    folds, others = (hash_integers(np.arange(10_000), each) % 5 for each in (seed, seed + 1))
    pairs = np.bincount((5 * folds + others).astype(int), minlength=25)
    assert 320 < pairs.min() <= pairs.max() < 480

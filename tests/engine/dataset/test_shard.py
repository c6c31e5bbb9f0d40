import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.dataset import Shard
from engine.dataset.shard import write_shard


def shard_of(run_lengths):
    meters = np.repeat(np.arange(len(run_lengths)), run_lengths)
    return Shard(
        n_rows=len(meters),
        attributes=pa.table({"row": np.arange(len(meters))}),
        curves=np.arange(2 * len(meters), dtype=np.float32).reshape(-1, 2),
        meters=pa.array([f"meter {meter}" for meter in meters], pa.string()).dictionary_encode(),
    )


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 9), max_size=12), st.integers(1, 20))
def test_cutting_keeps_every_row_and_splits_no_meter(run_lengths, size):
    whole = shard_of(run_lengths)
    pieces = whole.cut(size)
    rows = [row for piece in pieces for row in piece.attributes["row"].to_pylist()]
    assert rows == list(range(whole.n_rows))
    assert [n for piece in pieces for n in np.diff(piece.meter_starts())] == run_lengths
    assert all(0 < piece.n_rows < size + 9 for piece in pieces)


def test_selected_rows_keep_their_values_and_keys():
    with_meters = shard_of([2, 3])
    for whole in (with_meters, Shard(5, with_meters.attributes, with_meters.curves, first_row=7)):
        for rows in (slice(1, 4), np.array([0, 4]), np.array([], int)):
            chosen = whole.select(rows)
            assert chosen.n_rows == len(chosen.attributes) == len(chosen.curves)
            np.testing.assert_array_equal(chosen.curves, whole.curves[rows])
            np.testing.assert_array_equal(chosen.meter_keys(), whole.meter_keys()[rows])


def test_a_file_maps_into_memory_and_names_only_its_own_meters(tmp_path):
    file = write_shard(str(tmp_path / "shard"), shard_of([1, 50_000, 1]).select(slice(1, -1)))
    before = pa.total_allocated_bytes()
    shard = file.load()
    assert pa.total_allocated_bytes() - before < shard.curves.nbytes / 10
    assert shard.curves.flags.c_contiguous
    assert not shard.curves.flags.owndata
    assert shard.meters.dictionary.to_pylist() == ["meter 1"]


def test_curves_need_no_attributes(tmp_path):
    curves = np.ones((3, 2), np.float32)
    shard = write_shard(str(tmp_path / "shard"), Shard(3, pa.table({}), curves)).load()
    assert [piece.n_rows for piece in shard.cut(2)] == [2, 1]

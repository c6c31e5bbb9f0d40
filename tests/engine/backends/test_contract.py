"""What every backend promises."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine.backends import ThreadBackend, open_backend
from engine.errors import Cancelled, InputError
from tests.engine.backends.passes import Lineage, Slow, Tally


@pytest.fixture(params=["threads", "spark", "cluster"])
def backend(request):
    if request.param == "cluster":
        return request.getfixturevalue("cluster_backend")
    return ThreadBackend(3) if request.param == "threads" else open_backend("spark", "local[2]")


@pytest.mark.parametrize("n_shards", [0, 1, 7, 1000])
def test_every_shard_is_added_once(backend, n_shards):
    counts = backend.run(Tally(), range(n_shards))
    np.testing.assert_array_equal(counts, np.arange(1000) < n_shards)


def test_a_large_accumulator_arrives_whole_and_writable(backend):
    counts = backend.run(Tally(3_000_000), [0, 2_999_999, 5, 5])
    counts[1] += 1
    assert np.flatnonzero(counts).tolist() == [0, 1, 5, 2_999_999]
    assert counts.sum() == 5


def test_there_is_an_accumulator_a_core_and_not_a_shard(backend):
    events = backend.run(Lineage(), range(40))
    assert sum(kind == "start" for kind, _ in events) in (2, 3)


def test_progress_comes_on_the_calling_thread_and_never_goes_back(backend, tmp_path):
    reports = []
    backend.run(
        Slow(folder=tmp_path, seconds=0.01),
        range(200),
        lambda stage, done: reports.append((threading.get_ident(), stage, done)),
    )
    threads, stages, shares = zip(*reports, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert set(stages) == {"Counting"}
    assert list(shares) == sorted(shares)
    assert shares[0] == 0 < shares[-1] <= 1


def assert_stopped_early(folder, n_shards):
    begun = len(list(folder.iterdir()))
    time.sleep(0.4)
    assert len(list(folder.iterdir())) == begun < n_shards / 2


def test_an_input_error_arrives_unchanged_and_stops_the_rest(backend, tmp_path):
    with pytest.raises(InputError) as caught:
        backend.run(Slow(folder=tmp_path, seconds=0.3), range(-1, 63))
    assert str(caught.value) == "Shard -1 is «damaged».\nLine two."
    assert_stopped_early(tmp_path, 64)


def test_cancelling_stops_the_work_and_the_next_pass_runs(backend, tmp_path):
    def cancel_once_begun(stage, done):
        if any(tmp_path.iterdir()):
            raise Cancelled

    with pytest.raises(Cancelled):
        backend.run(Slow(folder=tmp_path, seconds=0.3), range(64), cancel_once_begun)
    assert_stopped_early(tmp_path, 64)
    assert backend.run(Tally(), range(4)).sum() == 4


def test_threads_share_a_backend_and_fail_alone(backend, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        failing = pool.submit(backend.run, Slow(folder=tmp_path), [-1])
        others = pool.map(lambda n: backend.run(Slow(folder=tmp_path), range(n)).sum(), [3, 5, 8])
        assert list(others) == [3, 5, 8]
    assert isinstance(failing.exception(), InputError)


def test_backends_are_chosen_by_name():
    assert open_backend().name == "local"
    assert open_backend("spark").profile.master == "local[*]"
    with pytest.raises(InputError, match="choose local or spark"):
        open_backend("hadoop")
    with pytest.raises(InputError, match="only of use to the backend spark"):
        open_backend("local", "local[2]")

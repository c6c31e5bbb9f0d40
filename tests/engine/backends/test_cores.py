from contextlib import ExitStack

import pytest

from engine.backends import ThreadBackend, blas, cores

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("listing", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, (2,)),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, (1,)),
        ("3:cpu,cpuacct:/docker/1\n2:memory:/", V1 | {"cpu/cpu.cfs_quota_us": "300000\n"}, (3,)),
        ("1:cpu:/\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, ()),
    ],
)
def test_the_quota_of_a_container_is_found(tmp_path, listing, files, quotas):
    assert cores.cpu_quotas(machine(tmp_path, listing, files)) == quotas


@pytest.mark.parametrize(
    ("listing", "files", "limits"),
    [
        ("0::/pod/app", {"pod/app/memory.max": "max\n", "pod/memory.max": "2048\n"}, (2048,)),
        ("3:cpu:/\n2:memory:/docker/1", {"memory/memory.limit_in_bytes": "1024\n"}, (1024,)),
        ("0::/", {}, ()),
    ],
)
def test_its_memory_limit_is_found(tmp_path, listing, files, limits):
    assert cores.memory_limits(machine(tmp_path, listing, files)) == limits


def machine(root, listing, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": listing}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_threads_keep_to_the_tightest_quota(monkeypatch):
    monkeypatch.setattr(cores, "cpu_quotas", lambda: (64, 1))
    assert ThreadBackend().workers == 1


def test_blas_gets_its_threads_back_from_the_last_of_overlapping_users():
    def threads():
        return {each["num_threads"] for each in blas._controller().select(user_api="blas").info()}

    with blas._controller().limit(limits=2, user_api="blas"), ExitStack() as first:
        first.enter_context(blas.one_blas_thread())
        with blas.one_blas_thread():
            first.close()
            assert threads() == {1}
        assert threads() == {2}

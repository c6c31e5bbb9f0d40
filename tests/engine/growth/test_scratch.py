"""Scratch folders: where they are, and who can use them."""

import stat
from pathlib import Path

import pytest

from engine.backends import ThreadBackend
from engine.dataset import DatasetWriter
from engine.errors import BackendError, InputError
from engine.growth.compute import Compute, Runner, check_scratch


class Elsewhere(ThreadBackend):
    on_this_machine = False


def mode(folder):
    return stat.S_IMODE(Path(folder).stat().st_mode)


@pytest.mark.parametrize(
    ("backend", "modes"),
    [(ThreadBackend(), [0o700] * 3), (Elsewhere(), [0o711, 0o733, 0o733])],
    ids=["threads", "executors"],
)
def test_only_executors_get_in_and_nobody_can_list(tmp_path, backend, modes):
    with Runner(Compute(backend, scratch=tmp_path)) as runner:
        inner = Path(runner.new_folder())
        assert [mode(inner.parents[1]), mode(inner.parent), mode(inner)] == modes
    assert not list(tmp_path.iterdir())


def test_a_dataset_is_open_to_executors_only_while_it_is_written(tmp_path):
    tmp_path.chmod(0o770)
    (tmp_path / "usual").mkdir()
    with DatasetWriter(tmp_path / "out", for_executors=True) as writer:
        assert mode(writer.staging) == mode(tmp_path / "usual") | 0o1030
        writer.move_into_place()
    assert mode(tmp_path / "out") == mode(tmp_path / "usual")


def test_a_file_uri_is_a_local_folder(tmp_path):
    check_scratch(Compute(scratch=(tmp_path / "a b").as_uri()))
    assert [path.name for path in tmp_path.rglob("*")] == ["a b"]


def test_a_uri_with_one_slash_is_no_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"dbfs:/x.* cannot be reached"):
        check_scratch(Compute(scratch="dbfs:/x"))
    assert not list(tmp_path.iterdir())


def test_a_folder_that_the_executors_do_not_see_fails_the_check(tmp_path):
    class WithAnotherDisk(Elsewhere):
        def run(self, job, shards, progress):
            return super().run(job, [(n, str(tmp_path / "none" / "x")) for n, _ in shards])

    with pytest.raises(BackendError, match=r"cannot share files in .*No such file"):
        check_scratch(Compute(WithAnotherDisk(), scratch=tmp_path))

"""Rows are read only within passes, and what passes send and return does not grow with them."""

import pickle
from dataclasses import dataclass, field

from engine.analysis.editing import Editor
from engine.analysis.profiles import profile_tree
from engine.apply.assign import Assignment
from engine.apply.parts import publish_parts
from engine.dataset import files
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.simulate.planted import Plant, generate
from engine.tree import TreeSettings


@dataclass
class Weighs:
    """One executor, in this process."""

    name = "spark"
    workers = 1
    shares_memory = False
    on_this_machine = True
    in_pass: bool = False
    most_bytes: dict = field(default_factory=dict)

    def run(self, job, shards, progress=None):
        self.in_pass, accumulator = True, job.start()
        for shard in shards:
            job.add(accumulator, shard)
        size, kind = len(pickle.dumps((job, shards, accumulator))), (type(job).__name__, job.stage)
        self.most_bytes[kind] = max(size, self.most_bytes.get(kind, 0))
        self.in_pass = False
        return accumulator


def traffic(folder, n_rows, monkeypatch):
    backend, read_table = Weighs(), files.read_table

    def read_within_a_pass(location, *checksum):
        assert backend.in_pass
        return read_table(location, *checksum)

    with monkeypatch.context() as patch, Runner(compute := Compute(backend)) as runner:
        patch.setattr(files, "read_table", read_within_a_pass)
        data = generate(folder / "data", n_rows, Plant.random(4, 2, 1, 3, 2), compute)
        tree = fit_tree(data.schema, data.shards, TreeSettings(leaves=3, folds=2), compute).tree
        profile_tree(tree, data.shards, runner)
        Editor(data.schema, data.shards, tree.settings, runner).grow(tree, 0)
        publish_parts(Assignment(tree, data), str(folder / "segments"), runner)
    return backend.most_bytes


def test_twice_the_rows_send_the_driver_no_more(tmp_path, monkeypatch):
    few, many = (traffic(tmp_path / str(n), n, monkeypatch) for n in (100_000, 200_000))
    assert ("MapPass", "Generating curves") in few
    assert {"ProfilePass", "AssignShards"} < {name for name, _ in few}
    # One more byte a row would be 100,000.
    assert {kind: size for kind, size in many.items() if size > few[kind] + 10_000} == {}

"""Carry out the planner's passes, and search the sums that they bring."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from engine.backends.threads import available_cores
from engine.dataset import Shard, files
from engine.growth.planner import Batch, Planner
from engine.growth.prepare import Prepared
from engine.growth.search import Search
from engine.growth.sprout import Family, Sprout
from engine.growth.stores import Reading, Store, StorePass
from engine.growth.sums import NodeSums, SumPass, SumRequest


class Scheduler:
    def __init__(self, data: Prepared) -> None:
        self._runner, self._layout = data.runner, data.layout
        in_memory = isinstance(data.shards[0], Shard)
        self._planner = Planner(data.layout, data.runner.compute, in_memory)
        self._row_bytes = 4 * data.layout.points + int(data.layout.first_bytes[-1])
        self.dataset = Store(data.binned, sum(shard.n_rows for shard in data.shards))
        self._stores: set[Store] = set()
        if len(self._planner.attribute_groups) > 1:
            self._runner.usage.split_attributes = True

    def search(self, families: list[Family], share: float) -> None:
        """Give every child its best split. `share` is this round's part of the remaining work."""
        batches = self._planner.plan(families)
        for batch in batches:
            self._choose_splits(self._sum(batch, share / len(batches)))

    def free_stores(self, needed: set[Store]) -> None:
        for store in self._stores - needed:
            store.delete()
        self._stores &= needed

    def _sum(self, batch: Batch, share: float) -> list[tuple[Sprout, NodeSums]]:
        nodes = [node for task in batch.tasks for node in task.nodes]
        requests = [
            SumRequest(node.place, task.attributes, not task.parent or node is not task.nodes[-1])
            for task in batch.tasks
            for node in task.nodes
        ]
        served: dict[Store, tuple[list[int], list[int]]] = {}
        for index, node in enumerate(nodes):
            served.setdefault(node.store, ([], []))[0].append(index)
        partitions = []
        for index, group in enumerate(batch.partitions):
            served[group[0].store][1].append(index)
            folder = files.make_folder(f"{self._runner.scratch()}/{uuid.uuid4().hex}")
            partitions.append((folder, [node.place for node in group]))
        readings = [Reading(source, *served[store]) for store in served for source in store.sources]
        job = StorePass(SumPass(self._layout, requests, "Growing the tree"), partitions)
        n_bytes = sum(store.n_rows for store in served) * self._row_bytes
        gathered = self._runner.run(job, readings, share, n_bytes)

        for group, (folder, _), written in zip(
            batch.partitions, partitions, gathered.written, strict=True
        ):
            store = Store(written, sum(file.n_rows for file in written), folder)
            self._stores.add(store)
            self._runner.usage.bytes_written += store.n_rows * self._row_bytes
            for node in group:
                node.store = store
        sums = iter(gathered.nodes)
        for task in batch.tasks:
            family_sums = [next(sums) for _ in task.nodes]
            if task.parent is not None:
                _subtract(task.parent, family_sums)
        return list(zip(nodes, gathered.nodes, strict=True))

    def _choose_splits(self, found: list[tuple[Sprout, NodeSums]]) -> None:
        for node, sums in found:
            if node.total is None:
                # Where a fold has fewer meters than the floor, every node must hold them all.
                search = Search(self._layout, sums, node.floor)
                node.total, node.floor = search.total(), max(1, search.count_meters())
        shortcuts, usage = self._runner.compute.shortcuts, self._runner.usage
        searches = [Search(self._layout, sums, node.floor, shortcuts) for node, sums in found]
        with ThreadPoolExecutor(available_cores()) as pool:
            for (node, sums), choice in zip(found, pool.map(Search.best, searches), strict=True):
                node.searched = True
                if choice and choice.beats(node.choice):
                    node.choice, node.sums = choice, sums
                    self._planner.keep(node)
        usage.cuts += sum(search.n_cuts for search in searches)
        usage.evaluations += sum(search.n_evaluations for search in searches)


def _subtract(parent: Sprout, children: list[NodeSums]) -> None:
    assert parent.sums is not None
    remainder, parent.sums = parent.sums.sums, None
    for sibling in children[:-1]:
        remainder -= sibling.sums
    children[-1].sums = remainder

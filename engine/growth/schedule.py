"""Fit the nodes that wait for their sums into passes, within the memory budget."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from engine.backends.threads import available_cores
from engine.errors import InputError
from engine.growth.prepare import Prepared
from engine.growth.search import Search
from engine.growth.sprout import Family, Sprout
from engine.growth.sums import NodeSums, SumPass, SumRequest


@dataclass(frozen=True)
class Task:
    """Nodes that must be summed in the same pass. With a parent, the last is had by subtraction."""

    nodes: list[Sprout]
    attributes: range
    parent: Sprout | None = None


class Scheduler:
    def __init__(self, data: Prepared) -> None:
        self._data, self._layout = data, data.layout
        compute = data.runner.compute
        self._budget, self._copies = compute.memory, compute.backend.workers
        self._everything = range(len(self._layout.binnings))
        self._node_bytes = self._layout.node_bytes(self._everything)
        self._groups = self._attribute_groups()
        # Half of the budget may hold parents, if a family fits in the other half.
        subtracts = 2 * self._node_bytes * self._copies <= self._budget // 2
        self._max_kept = self._budget // 2 // self._node_bytes if subtracts else 0
        self._kept: list[Sprout] = []
        self._n_promised = 0

    def search(self, families: list[Family], stage: str, share: float) -> None:
        """Give every child its best split. `share` is this round's part of the remaining work."""
        tasks = [task for family in families for task in self._tasks(family)]
        # Parents that are about to be used may not be dropped to make room for their nephews.
        parents = {task.parent for task in tasks}
        self._kept = [sprout for sprout in self._kept if sprout.sums and sprout not in parents]
        self._n_promised = len(parents - {None})
        for batch in self._batches(tasks):
            self._run(batch, stage, share * len(batch) / len(tasks))

    def _attribute_groups(self) -> list[range]:
        """All attributes at once if one node's sums fit; otherwise as many as do."""
        groups, start = [], 0
        for attribute in self._everything:
            needed = self._layout.node_bytes(range(attribute, attribute + 1)) * self._copies
            if needed > self._budget:
                largest = max(self._layout.node_bytes(range(at, at + 1)) for at in self._everything)
                raise InputError(
                    f"The memory budget is too small for the attribute "
                    f"{self._layout.binnings[attribute].attribute.name!r}: this fit needs at least "
                    f"{-(-largest * self._copies // 1024)}KB."
                )
            if self._layout.node_bytes(range(start, attribute + 1)) * self._copies > self._budget:
                groups.append(range(start, attribute))
                start = attribute
        return [*groups, range(start, self._everything.stop)]

    def _tasks(self, family: Family) -> list[Task]:
        if family.parent and family.parent.sums:
            by_size = sorted(family.children, key=lambda child: child.n_rows)
            return [Task(by_size, self._everything, family.parent)]
        return [Task([node], group) for node in family.children for group in self._groups]

    def _batches(self, tasks: list[Task]) -> Iterator[list[Task]]:
        batch: list[Task] = []
        free = 0
        for task in tasks:
            n_summed = len(task.nodes) - (task.parent is not None)
            needed = n_summed * self._layout.node_bytes(task.attributes) * self._copies
            if batch and needed > free:
                yield batch
                batch = []
            if not batch:
                free = self._budget - (len(self._kept) + self._n_promised) * self._node_bytes
            batch.append(task)
            free -= needed
        yield batch

    def _run(self, tasks: list[Task], stage: str, share: float) -> None:
        requests = [
            SumRequest(node.place, task.attributes, not task.parent or node is not task.nodes[-1])
            for task in tasks
            for node in task.nodes
        ]
        job = SumPass(self._layout, requests, stage)
        results = iter(self._data.runner.run(job, self._data.binned, share))
        found: list[tuple[Sprout, NodeSums]] = []
        for task in tasks:
            family_sums = [next(results) for _ in task.nodes]
            if task.parent is not None:
                _subtract(task.parent, family_sums)
                self._n_promised -= 1
            found += zip(task.nodes, family_sums, strict=True)
        for sprout, sums in found:
            if sprout.total is None:
                # Where a fold has fewer meters than the floor, every node must hold them all.
                search = Search(self._layout, sums, sprout.floor)
                sprout.total, sprout.floor = search.total(), max(1, search.count_meters())

        with ThreadPoolExecutor(available_cores()) as pool:
            searches = (Search(self._layout, sums, sprout.floor) for sprout, sums in found)
            for (sprout, sums), choice in zip(found, pool.map(Search.best, searches), strict=True):
                sprout.searched = True
                if choice and choice.beats(sprout.choice):
                    sprout.choice = choice
                if choice and sums.attributes == self._everything:
                    self._keep(sprout, sums)

    def _keep(self, sprout: Sprout, sums: NodeSums) -> None:
        """Subtraction saves most on large nodes, so small ones are dropped first."""
        sprout.sums = sums
        self._kept.append(sprout)
        if len(self._kept) + self._n_promised > self._max_kept:
            smallest = min(self._kept, key=lambda kept: kept.n_rows)
            smallest.sums = None
            self._kept.remove(smallest)


def _subtract(parent: Sprout, children: list[NodeSums]) -> None:
    assert parent.sums is not None
    remainder, parent.sums = parent.sums.sums, None
    for sibling in children[:-1]:
        remainder -= sibling.sums
    children[-1].sums = remainder

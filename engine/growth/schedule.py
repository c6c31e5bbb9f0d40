"""Fit the nodes that wait for their histograms into passes, within the memory budget.

These are the RainForest schedules. All of them add the same integers, so all give the same tree.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from engine.backends.cores import available_cores
from engine.dataset import Shard, files
from engine.errors import InputError
from engine.growth.growing_node import GrowingNode, Siblings
from engine.growth.histogram.build import Histogram, HistogramPass, HistogramRequest
from engine.growth.prepare import TrainingData
from engine.growth.splitting.search import SplitSearch
from engine.growth.stores import Store, StorePass, StoreShard
from engine.jit import Array

# Partitioning reads and writes the rows once each, which pays from the third reading on.
READINGS_WORTH_A_PARTITION = 3


@dataclass(frozen=True)
class HistogramTask:
    """Nodes that share a pass. Given their parent, the last one is found by subtraction."""

    nodes: list[GrowingNode]
    attributes: range
    parent: GrowingNode | None = None


@dataclass
class Batch:
    """The work of one pass."""

    tasks: list[HistogramTask] = field(default_factory=list)
    # Each of these groups of nodes gets a store of its own rows.
    partitions: list[list[GrowingNode]] = field(default_factory=list)


class Planner:
    def __init__(self, data: TrainingData) -> None:
        layout, compute = data.layout, data.runner.compute
        self._layout, self._schedule = layout, compute.schedule
        self._in_memory = isinstance(data.shards[0], Shard)
        self._budget, self._copies = compute.room_for_sums(data.held_bytes), compute.backend.workers
        # One attribute cannot be divided, so it may take the whole budget.
        self._most_for_one = compute.memory
        self._everything = range(len(layout.binnings))
        self._node_bytes = layout.node_bytes(self._everything)
        self.attribute_groups = self._group_attributes()
        # Half of the budget may hold parents' histograms, if two children fit in the other half.
        has_room = 4 * self._cost(self._everything) <= self._budget
        # Fractions of rows are rounded anew in each node, so they would not subtract exactly.
        subtracts = has_room and len(self.attribute_groups) == 1 and not layout.uncertain
        self._max_kept = self._budget // 2 // self._node_bytes if subtracts else 0
        self._kept: list[GrowingNode] = []
        # Parents that this round's tasks count on, and that may not be dropped.
        self._promised: list[GrowingNode] = []

    def plan(self, waiting: list[Siblings]) -> list[Batch]:
        tasks = [
            task
            for group in self.attribute_groups
            for siblings in waiting
            for task in _tasks(siblings, group)
        ]
        self._promised = [task.parent for task in tasks if task.parent]
        self._kept = [
            node for node in self._kept if node.sums is not None and node not in self._promised
        ]
        batches = self._pack(tasks)
        if self._schedule == "write":
            parents = {node for each in waiting if not each.last for node in each.children}
            for batch in batches:
                for node in (node for task in batch.tasks for node in task.nodes):
                    if node in parents and node.depth:
                        parents.remove(node)
                        batch.partitions.append([node])
        elif self._schedule != "read" and not self._in_memory:
            _partition_what_is_read_often(batches)
        return batches

    def keep(self, node: GrowingNode) -> None:
        """Keep a node's histogram. Without room, drop the smallest node's, which saves least."""
        self._kept.append(node)
        self._promised = [parent for parent in self._promised if parent.sums is not None]
        if len(self._kept) + len(self._promised) > self._max_kept:
            smallest = min(self._kept, key=lambda kept: kept.n_rows)
            smallest.sums = None
            self._kept.remove(smallest)

    def _cost(self, attributes: range) -> int:
        return self._layout.node_bytes(attributes) * self._copies

    def _group_attributes(self) -> list[range]:
        """Divide the attributes into as few groups as have histograms that fit the budget."""
        count = len(self._everything)
        largest = max((range(at, at + 1) for at in self._everything), key=self._cost)
        if self._cost(largest) > self._most_for_one:
            raise InputError(
                "The memory budget is too small for the attribute "
                f"{self._layout.binnings[largest.start].attribute.name!r}: "
                f"this fit needs at least {-(-self._cost(largest) // 1024)}KB."
            )
        most = -(-count // 2) if self._schedule == "vertical" else count
        groups, start = [], 0
        for end in range(1, count):
            if end - start == most or self._cost(range(start, end + 1)) > self._budget:
                groups.append(range(start, end))
                start = end
        return [*groups, range(start, count)]

    def _pack(self, tasks: list[HistogramTask]) -> list[Batch]:
        batches: list[Batch] = []
        free, n_held = 0, len(self._kept) + len(self._promised)
        for task in tasks:
            n_summed = len(task.nodes) - (task.parent is not None)
            needed = n_summed * self._cost(task.attributes)
            if needed > free or task.attributes != batches[-1].tasks[-1].attributes:
                batches.append(Batch())
                free = self._budget - min(n_held, self._max_kept) * self._node_bytes
            batches[-1].tasks.append(task)
            free -= needed
            n_held += n_summed
        return batches


def _tasks(siblings: Siblings, attributes: range) -> list[HistogramTask]:
    if siblings.parent and siblings.parent.sums is not None:
        by_size = sorted(siblings.children, key=lambda child: child.n_rows)
        return [HistogramTask(by_size, attributes, siblings.parent)]
    return [HistogramTask([node], attributes) for node in siblings.children]


def _partition_what_is_read_often(batches: list[Batch]) -> None:
    """Have the first pass over a store that is read often write out each later pass's rows."""
    nodes_by_pass = [
        {node: None for task in batch.tasks for node in task.nodes} for batch in batches
    ]
    readings = Counter(store for nodes in nodes_by_pass for store in {node.store for node in nodes})
    for store, count in readings.items():
        if count < READINGS_WORTH_A_PARTITION:
            continue
        readers = [[node for node in nodes if node.store is store] for nodes in nodes_by_pass]
        first = next(batch for batch, nodes in zip(batches, readers, strict=True) if nodes)
        # A node that is taken in groups of attributes goes with the first pass that has it.
        seen: set[GrowingNode] = set()
        groups = []
        for nodes in readers:
            groups.append([node for node in nodes if node not in seen])
            seen.update(nodes)
        groups = [group for group in groups if group]
        # Trees that grow side by side share rows, which would be written once for each.
        disjoint = sum(node.n_rows for node in seen) <= store.n_rows
        if len(groups) > 1 and disjoint and all(node.depth for node in seen):
            first.partitions += groups


class Scheduler:
    def __init__(self, data: TrainingData) -> None:
        self._runner, self._layout = data.runner, data.layout
        self._planner = Planner(data)
        self._row_bytes = 4 * data.layout.points + int(data.layout.first_bytes[-1])
        self.dataset = Store(data.binned, sum(shard.n_rows for shard in data.shards))
        self._stores: set[Store] = set()
        self._runner.usage.split_attributes |= len(self._planner.attribute_groups) > 1

    def search(self, waiting: list[Siblings], share: float) -> None:
        """Give every child its best split. `share` is this round's part of the remaining work."""
        batches = self._planner.plan(waiting)
        for batch in batches:
            self._choose_splits(self._sum(batch, share / len(batches)))

    def free_stores(self, needed: set[Store]) -> None:
        for store in self._stores - needed:
            files.remove_folder(store.folder)
        self._stores &= needed

    def _sum(self, batch: Batch, share: float) -> list[tuple[GrowingNode, Histogram]]:
        nodes = [node for task in batch.tasks for node in task.nodes]
        subtracted = {task.nodes[-1] for task in batch.tasks if task.parent}
        requests = [HistogramRequest(node.selector, node not in subtracted) for node in nodes]
        served: dict[Store, tuple[list[int], list[int]]] = {}
        for index, node in enumerate(nodes):
            served.setdefault(node.store, ([], []))[0].append(index)
        partitions = []
        for index, group in enumerate(batch.partitions):
            served[group[0].store][1].append(index)
            folder = self._runner.new_folder()
            partitions.append((folder, [node.selector for node in group]))
        shards = [
            StoreShard(source, tuple(own_requests), own_partitions)
            for store, (own_requests, own_partitions) in served.items()
            for source in store.sources
        ]
        summing = HistogramPass(
            self._layout, requests, batch.tasks[0].attributes, "Growing the tree"
        )
        job = StorePass(summing, partitions)
        n_bytes = sum(store.n_rows for store in served) * self._row_bytes
        gathered = self._runner.run(job, shards, share, n_bytes)

        for index, (folder, _) in enumerate(partitions):
            written = gathered.written[index]
            store = Store(written, sum(file.n_rows for file in written), folder)
            self._stores.add(store)
            self._runner.usage.bytes_written += store.n_rows * self._row_bytes
            for node in batch.partitions[index]:
                node.store = store
        sums, end = gathered.nodes.sums, 0
        for task in batch.tasks:
            start, end = end, end + len(task.nodes)
            if task.parent is not None:
                sums[end - 1] = _remainder(task.parent, sums[start : end - 1])
        return list(zip(nodes, gathered.nodes, strict=True))

    def _choose_splits(self, found: list[tuple[GrowingNode, Histogram]]) -> None:
        for node, sums in found:
            if node.total is None:
                # If a fold has fewer than `min_meters` meters, every node must hold them all.
                search = SplitSearch(self._layout, sums, node.min_meters)
                node.total, node.min_meters = search.total(), max(1, search.count_meters())
        shortcuts, usage = self._runner.compute.shortcuts, self._runner.usage
        searches = [
            SplitSearch(self._layout, sums, node.min_meters, shortcuts) for node, sums in found
        ]
        with ThreadPoolExecutor(available_cores()) as pool:
            candidates = pool.map(SplitSearch.best, searches)
            for (node, sums), candidate in zip(found, candidates, strict=True):
                node.searched = True
                if candidate and candidate.beats(node.candidate):
                    node.candidate, node.sums = candidate, sums.sums
                    self._planner.keep(node)
        usage.cuts += sum(search.n_cuts for search in searches)
        usage.evaluations += sum(search.n_evaluations for search in searches)


def _remainder(parent: GrowingNode, siblings: list[Array]) -> Array:
    """The last child's sums, which take the place of its parent's."""
    assert parent.sums is not None
    remainder, parent.sums = parent.sums, None
    for sums in siblings:
        remainder -= sums
    return remainder

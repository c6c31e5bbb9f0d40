"""From shards and settings to a finished tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.dataset import Schema, ShardSource
from engine.dataset.habits import FEWEST_DAYS, FIGURES
from engine.formatting import count_of
from engine.growth.checks import offered_habits
from engine.growth.compute import Compute, Runner, Schedule, Usage
from engine.growth.grower import GrownTree, grow
from engine.growth.habits.columns import with_habits
from engine.growth.histogram.node_rows import TrainingRows
from engine.growth.node_stats import describe
from engine.growth.prepare import TrainingData, prepare
from engine.growth.profiles.regression import with_terms
from engine.growth.profiles.survey import choose_terms
from engine.growth.rows.giveaways import find_giveaways
from engine.growth.sizing import choose_size, choose_size_by_summed_load
from engine.growth.validation import validate
from engine.growth.within_meters import inertia_within_meters
from engine.progress import Progress, part, silent
from engine.settings import MAX_LEAVES
from engine.tree import Node, Tree, TreeSettings
from engine.tree.model import ROOT

# How large a tree grows before validation prunes it back.
GROWN_LEAVES = 64
# Habits are many, which makes each split dear, and far fewer kinds of customer are of any use.
GROWN_LEAVES_ON_HABITS = 16
# The size when none is given and validation is turned off.
UNVALIDATED_LEAVES = 8


@dataclass(frozen=True)
class Fit:
    tree: Tree
    usage: Usage
    # The schedule that growth came to use, which may be simpler than the one asked for.
    schedule: Schedule
    # These are assigned and counted, but by default not trained on. The list stops at 2,048.
    near_empty_meters: tuple[str, ...]
    n_near_empty: int
    # False where every curve that the tree explains is known to be whole.
    may_have_gaps: bool


def fit_tree(
    schema: Schema,
    shards: Sequence[ShardSource],
    settings: TreeSettings,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Fit:
    """Grow a tree and the trees of its folds, and cut it back to the size that they support."""
    if not (settings.uses_habits and settings.predicts_classes and settings.folds) or settings.use:
        return _fit(schema, shards, settings, compute, progress)
    # Labelled meters are mostly few, and one of so many windows of the day will fit by chance.
    # So the windows must show that they add something to the general figures.
    lean = replace(settings, use=tuple(h.name for h in offered_habits(schema) if h.name in FIGURES))
    on_figures = _fit(schema, shards, lean, compute, part(progress, 0, 0.5))
    on_all = _fit(schema, shards, settings, compute, part(progress, 0.5, 1))
    before, after = (each.tree.accuracy_heldout or 0 for each in (on_figures, on_all))
    return on_all if after > before else on_figures


def _fit(
    schema: Schema,
    shards: Sequence[ShardSource],
    settings: TreeSettings,
    compute: Compute | None,
    progress: Progress,
) -> Fit:
    size_is_open = settings.leaves is None and settings.depth is None
    grown_leaves = GROWN_LEAVES_ON_HABITS if settings.uses_habits else GROWN_LEAVES
    max_leaves = settings.leaves or (grown_leaves if size_is_open else MAX_LEAVES)
    with Runner(compute, progress) as runner:
        giveaways = find_giveaways(schema, shards, settings, runner)
        asked = replace(settings.asked(), ignore=(*settings.ignore, *giveaways))
        data = prepare(schema, shards, asked, runner)
        rows, shards = data.rows, data.rows.shards
        folds = [TrainingRows(fold) for fold in range(data.folds.count if data.folds else 0)]
        grown, *fold_trees = grow(data, [TrainingRows(), *folds], max_leaves, settings.depth)
        mean = grown.nodes[ROOT].mean
        validation = validate(data, fold_trees, len(grown.order), mean) if folds else None
        within_meters = inertia_within_meters(data, mean)
        fitted = replace(rows.weighter.settings, min_meters=grown.min_meters)
        shards = with_habits(Tree(data.schema, fitted, {}), schema, shards, grown.nodes)
        described = describe(data.schema, shards, rows.weighter, grown.nodes, mean, runner)
        nodes = _with_notes(described.nodes, grown, max_leaves)
        nodes[ROOT] = _with_what_is_left_out(nodes[ROOT], data, giveaways)
        tree = Tree(data.schema, fitted, nodes, grown.order, validation)
        tree = replace(
            tree,
            typical_kw=rows.weighter.typical_kw,
            dates=rows.scan.dates,
            within_meters=within_meters,
        )
        terms = None if tree.predicts_classes else choose_terms(tree, schema, shards, runner)
        if size_is_open and validation and terms and settings.question == "profiles":
            tree = tree.resized(choose_size_by_summed_load(tree, fold_trees, terms, data))
        elif size_is_open and validation:
            tree = tree.resized(choose_size(tree, validation))
        elif size_is_open:
            # With nothing to hold out, no split can be shown to be more than chance.
            tree = tree.resized(1 if settings.folds else UNVALIDATED_LEAVES)
        tree = with_terms(tree, terms, shards, runner)
    near_empty = tuple(rows.scan.near_empty_meters), rows.scan.n_near_empty
    may_have_gaps = rows.scan.has_gaps or settings.predicts_classes
    return Fit(tree, runner.usage, runner.schedule_used, *near_empty, may_have_gaps)


def _with_what_is_left_out(root: Node, data: TrainingData, giveaways: Sequence[str]) -> Node:
    notes = [root.note]
    if giveaways:
        notes.append(
            "Left out, since just being filled in gives the class away: "
            f"{', '.join(giveaways)}. The setting “use” can bring it back."
        )
    if data.readings and (count := data.readings.n_without_habits):
        notes.append(
            f"In no segment: {count_of(count, 'meter')} with no load, or with fewer than "
            f"{FEWEST_DAYS} days of readings to work habits out from."
        )
    return replace(root, note=" ".join(filter(None, notes)))


def _with_notes(nodes: dict[int, Node], grown: GrownTree, max_leaves: int) -> dict[int, Node]:
    """If a multiway tree stopped short of its size, say why on the largest leaf that is left."""
    n_leaves = len(nodes) - len(grown.order)
    too_wide = [at for at, (_, n) in grown.unused.items() if n_leaves + n - 1 > max_leaves]
    if n_leaves == max_leaves or not too_wide:
        return nodes
    leaf = max(map(nodes.__getitem__, too_wide), key=lambda node: node.weight)
    attribute, n_branches = grown.unused[leaf.id]
    note = (
        f"Not split further: a branch for each level of {attribute} would make "
        f"{n_leaves + n_branches - 1:,} segments, and the limit is {max_leaves:,}. "
        "Allow more segments, or split in two."
    )
    return nodes | {leaf.id: replace(leaf, note=note)}

"""Work a tree's habits out on the dataset that it is applied to."""

from engine.dataset import Dataset
from engine.dataset.habits import FIGURES
from engine.growth.checks import offered_habits
from engine.growth.habits.columns import HabitReader, check_habits, habits_of
from engine.tree import RowFilter, Tree


def habit_reader(tree: Tree, dataset: Dataset, with_figures: bool = False) -> HabitReader | None:
    """None unless it is a tree on habits. `with_figures` adds those that it does not split on."""
    if not tree.settings.uses_habits:
        return None
    names = habits_of(tree)
    check_habits(tree, dataset.schema, names)
    if with_figures:
        figures = (each.name for each in offered_habits(dataset.schema) if each.name in FIGURES)
        names = tuple(dict.fromkeys([*names, *figures]))
    return HabitReader(dataset.schema, _days_that_count(tree, dataset), names)


def _days_that_count(tree: Tree, dataset: Dataset) -> RowFilter:
    """The tree's filter, as far as it chooses among a meter's days. Every meter is to be placed."""
    rows, known = tree.settings.rows, dataset.schema.by_name
    levels = {
        name: kept
        for name, kept in rows.levels.items()
        if name in known and known[name].varies_by != "meter"
    }
    first, last = dataset.first_date, dataset.last_date
    # A dataset that does not span the tree's dates is about another period.
    if first and last and tree.dates and first <= tree.dates[0] and tree.dates[-1] <= last:
        return RowFilter(rows.first_date, rows.last_date, levels)
    return RowFilter(levels=levels)

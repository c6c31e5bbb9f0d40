"""Labelled figures that several sections give, in words and units that suit the tree."""

from engine.formatting import Unit
from engine.reports.document import Cell
from engine.reports.figures import largest_kw
from engine.tree import Node, Tree

Figures = dict[str, Cell]


def sizes(tree: Tree, node: Node) -> Figures:
    """A plain table has rows instead of curves, and may have no meters."""
    return meters(tree, node) | {rows_noun(tree).capitalize(): Cell(node.curves, "count")}


def rows_noun(tree: Tree) -> str:
    return "curves" if tree.schema.points else "rows"


def meters(tree: Tree, node: Node) -> Figures:
    has_meters = tree.schema.points or tree.schema.has_meters
    return {"Meters": Cell(node.meters, "count")} if has_meters else {}


def energy(tree: Tree, node: Node) -> Figures:
    unit = Unit.fitting(node.energy_kwh, "Wh")
    cell = Cell(node.energy_kwh / unit.divisor or None, "count" if unit.divisor == 1 else "number")
    return {f"Energy, {unit.label}": cell} if tree.schema.points else {}


def load(tree: Tree, title: str, kw: float | None) -> Figures:
    """The mean loads of all segments share a unit, so that they can stand in one column."""
    unit = Unit.fitting(max(largest_kw(tree), abs(kw or 0)))
    return {f"{title}, {unit.label}": Cell(kw and kw / unit.divisor, "number")}

"""Attributes that tell meters apart, and trees without them."""

from collections.abc import Iterable, Set
from dataclasses import replace

from engine.analysis.segmented import split_on
from engine.dataset import Attribute, Schema
from engine.errors import MissingOption
from engine.tree import FittedSettings, RowFilter, Tree

FEWEST_LEVELS_OF_AN_ID = 20


def id_attributes(schema: Schema, n_meters: int, more: Iterable[Attribute] = ()) -> set[str]:
    if not schema.personal:
        return set()
    return {each.name for each in (*schema.attributes, *more) if _identifies(each, n_meters)}


def refuse_ids(named: Iterable[str], ids: Set[str]) -> None:
    """For a file that would have to hold the levels of these attributes."""
    if found := set(named) & ids:
        raise MissingOption(
            f"{min(found)!r} tells single meters apart, so a file that uses it would name "
            "customers. Leave it out, or save the file as customer data.",
            "customer_data",
        )


def without_ids(
    schema: Schema, settings: FittedSettings, ids: Set[str], known: Schema
) -> tuple[Schema, FittedSettings]:
    """The filter's levels stay only for attributes that are `known` not to be ids."""
    rows, harmless = settings.rows, {each.name for each in known.attributes} - ids
    levels = {name: kept for name, kept in rows.levels.items() if name in harmless}
    withheld = bool(rows.meters_withheld or rows.meters or rows.excluded_meters)
    rows = RowFilter(
        rows.first_date, rows.last_date, levels, meters_withheld=withheld or levels != rows.levels
    )
    attributes = tuple(each for each in schema.attributes if each.name not in ids)
    return replace(schema, attributes=attributes), replace(settings, rows=rows)


def tree_without_ids(tree: Tree, ids: Set[str], known: Schema) -> Tree:
    """None of its splits may be on an id."""
    schema, settings = without_ids(tree.schema, tree.settings, ids, known)
    if known.personal:
        # A long list of levels may hold some customers' names, so it goes unless a split needs it.
        used = split_on(tree.unpruned.walk())
        needed = (each for each in schema.attributes if each.name in used or not _is_long(each))
        schema = replace(schema, attributes=tuple(needed))
    return replace(tree.unpruned, schema=schema, settings=settings).resized(len(tree.leaves))


def _is_long(attribute: Attribute) -> bool:
    return attribute.varies_by == "meter" and len(attribute.levels) >= FEWEST_LEVELS_OF_AN_ID


def _identifies(attribute: Attribute, n_meters: int) -> bool:
    n_levels = len(attribute.levels)
    if attribute.varies_by == "date":
        return False
    if (attribute.left_out and n_levels) or (_is_long(attribute) and n_levels >= n_meters / 2):
        return True
    if not attribute.left_out and n_levels < n_meters:
        return False
    # Only the name can decide. Few fits get here, and the others need not load the importer.
    from engine.ingest.parsing import vocabulary

    if attribute.left_out:
        return not vocabulary.restates_load(attribute.name)
    return vocabulary.meter_rank(attribute.name) == 0

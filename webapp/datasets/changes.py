"""Recipes for a dataset's next version, which `work.submit_import` makes, and their story."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from engine.dataset import Attribute
from engine.dataset.schema import AttributeKind, Uncertainty
from engine.errors import InputError
from engine.formatting import count_of
from engine.ingest import Mapping
from engine.tree.rules import number
from webapp.datasets.models import Recipe, StoredDataset

# The parts of a mapping that are chosen on the dataset's page, not on the import page.
LATER_CHOICES = ("leave_out", "kinds", "orders", "uncertain")


def leaving_out(dataset: StoredDataset, meters: Collection[str]) -> Recipe:
    left_out = {*dataset.mapping.get("leave_out", ()), *meters}
    return _with(dataset.recipe, leave_out=sorted(left_out))


def with_all_meters(recipe: Recipe) -> Recipe:
    return _with(recipe, leave_out=None)


def flagged_meters(dataset: StoredDataset, flag: str) -> list[str]:
    flags = dataset.summary["flags"] if dataset.summary else []
    return [meter for found in flags if found["flag"] == flag for meter in found["meters"]]


def with_kind(dataset: StoredDataset, name: str, kind: str, order: Sequence[str] = ()) -> Recipe:
    """Without an order, levels keep the one that they have."""
    attribute = _find(dataset, name)
    if kind not in get_args(AttributeKind):
        raise InputError(
            f"The kind cannot be {kind!r}: choose one of {', '.join(get_args(AttributeKind))}."
        )
    if kind == "numeric" and not can_be_numeric(attribute):
        raise InputError(f"{name!r} cannot be numeric: none of its levels is a number.")
    has_order = kind in ("ordered", "cyclic")
    reordered = has_order and order and tuple(order) != attribute.levels
    if kind == attribute.kind and not reordered:
        return dataset.recipe
    orders = dict(dataset.mapping.get("orders", {}))
    if reordered:
        _check_order(order, attribute.levels)
        orders[name] = list(order)
    elif not has_order:
        orders.pop(name, None)
    kinds = dataset.mapping.get("kinds", {}) | {name: kind}
    return _with(dataset.recipe, kinds=kinds, orders=orders)


def with_usual_kind(recipe: Recipe, name: str) -> Recipe:
    return _without(recipe, name, "kinds", "orders")


def with_uncertainty(dataset: StoredDataset, name: str, way: Uncertainty | None) -> Recipe:
    """None makes the attribute exact again."""
    attribute = _find(dataset, name)
    if way == attribute.uncertainty:
        return dataset.recipe
    if attribute.uncertainty and name not in dataset.mapping.get("uncertain", {}):
        raise InputError(
            f"The cells of {name!r} hold {attribute.uncertainty.kind}. To use one value for each, "
            "choose Averaging when you grow a tree."
        )
    if way is None:
        return without_uncertainty(dataset.recipe, name)
    if way.kind in ("gaussian", "uniform") and attribute.kind != "numeric":
        raise InputError(f"{name!r} is not a number, so it cannot be {way.kind}.")
    if way.kind == "probabilities" and attribute.kind == "numeric":
        raise InputError(f"{name!r} is a number, and only levels have probabilities.")
    uncertain = dataset.mapping.get("uncertain", {}) | {name: asdict(way)}
    # Refuses a negative spread.
    Mapping.from_dict({"uncertain": uncertain})
    return _with(dataset.recipe, uncertain=uncertain)


def without_uncertainty(recipe: Recipe, name: str) -> Recipe:
    return _without(recipe, name, "uncertain")


def describe_uncertainty(way: dict[str, Any]) -> str:
    spread = way.get("spread", 0.0)
    amount = f"from {spread}" if isinstance(spread, str) else number(spread)
    words = {
        "gaussian": f"Gaussian, deviation {amount}",
        "uniform": f"uniform, half-width {amount}",
    }
    return words.get(way["kind"]) or str(way["kind"])


def can_be_numeric(attribute: Attribute) -> bool:
    levels = attribute.levels
    return not levels or any(re.fullmatch(r"[-+]?[\d.,]+", level) for level in levels)


def describe_change(before: Recipe, after: Recipe) -> str:
    old, new = before.mapping, after.mapping
    sentences = []
    for verb, now, then in (("Added", after, before), ("Removed", before, after)):
        if names := [Path(name).name for name in now.files if name not in then.files]:
            listed = ", ".join(names) if len(names) <= 3 else count_of(len(names), "file")
            sentences.append(f"{verb} {listed}.")
    for verb, has, lacks in (("Left out", new, old), ("Brought back", old, new)):
        if meters := {*has.get("leave_out", ())} - {*lacks.get("leave_out", ())}:
            sentences.append(f"{verb} {count_of(len(meters), 'meter')}.")
    for name in {**old.get("kinds", {}), **new.get("kinds", {})}:
        kinds = [mapping.get("kinds", {}).get(name, "automatic") for mapping in (old, new)]
        if kinds[0] != kinds[1]:
            sentences.append(f"Made {name} {kinds[1]}.")
        elif old.get("orders", {}).get(name) != new.get("orders", {}).get(name):
            sentences.append(f"Reordered {name}.")
    was, now_is = (mapping.get("uncertain", {}) for mapping in (old, new))
    for name in was | now_is:
        if name not in now_is:
            sentences.append(f"Made {name} exact.")
        elif was.get(name) != now_is[name]:
            sentences.append(f"Made {name} uncertain: {describe_uncertainty(now_is[name])}.")
    options = {*old, *new} - {*LATER_CHOICES}
    if changed := sorted(name for name in options if old.get(name) != new.get(name)):
        sentences.append(f"Changed the mapping: {', '.join(changed).replace('_', ' ')}.")
    return " ".join(sentences) or "Imported again."


def _find(dataset: StoredDataset, name: str) -> Attribute:
    for attribute in dataset.data.schema.attributes:
        if attribute.name == name:
            return attribute
    raise InputError(f"The dataset has no attribute {name!r}.")


def _with(recipe: Recipe, **choices: Any) -> Recipe:
    kept = {name: value for name, value in recipe.mapping.items() if name not in choices}
    return replace(recipe, mapping=kept | {name: value for name, value in choices.items() if value})


def _without(recipe: Recipe, name: str, *parts: str) -> Recipe:
    """Without the choices for one attribute in these parts of the mapping."""
    kept = {
        part: {
            other: value for other, value in recipe.mapping.get(part, {}).items() if other != name
        }
        for part in parts
    }
    return _with(recipe, **kept)


def _check_order(order: Sequence[str], levels: Sequence[str]) -> None:
    if lacking := Counter(levels) - Counter(order):
        raise InputError(f"The order lacks the level {next(iter(lacking))!r}.")
    if levels and (extra := Counter(order) - Counter(levels)):
        raise InputError(f"{next(iter(extra))!r} is listed twice, or is not a level.")

"""Requests for a dataset's next version, and the words for how two versions differ."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engine.dataset import Attribute
from engine.dataset.schema import AttributeKind
from engine.errors import InputError
from engine.formatting import count_of
from engine.ingest import Mapping
from engine.settings import Uncertainty
from engine.tree.rules import number
from webapp.datasets.models import ImportRequest, StoredDataset
from webapp.datasets.table_groups import short_key
from webapp.places.pointers import Fingerprints

# The parts of a mapping that are chosen on the dataset's page, not on the import page.
LATER_CHOICES = ("leave_out", "kinds", "orders", "uncertain")
COPIES = {
    "last": "replaces earlier copies",
    "first": "gives way to earlier copies",
    "both": "counts beside earlier copies",
}


def leaving_out(dataset: StoredDataset, meters: Collection[str]) -> ImportRequest:
    before = dataset.import_request
    return before.choosing(leave_out=tuple(sorted({*before.mapping.leave_out, *meters})))


def flagged_meters(dataset: StoredDataset, flag: str) -> list[str]:
    flags = dataset.summary["flags"] if dataset.summary else []
    return [meter for found in flags if found["flag"] == flag for meter in found["meters"]]


def with_kind(
    dataset: StoredDataset, name: str, kind: AttributeKind, order: Sequence[str] = ()
) -> ImportRequest:
    """Without an order, levels keep the one that they have."""
    attribute = _find(dataset, name)
    if kind == "numeric" and not can_be_numeric(attribute):
        raise InputError(f"{name!r} cannot be numeric: none of its levels is a number.")
    has_order = kind in ("ordered", "cyclic")
    reordered = has_order and order and tuple(order) != attribute.levels
    if kind == attribute.kind and not reordered:
        return dataset.import_request
    before = dataset.import_request
    orders = before.mapping.orders if has_order else _without(before.mapping.orders, name)
    if reordered:
        _check_order(order, attribute.levels)
        orders = orders | {name: tuple(order)}
    return before.choosing(kinds={**before.mapping.kinds, name: kind}, orders=orders)


def changes_only_kinds(before: ImportRequest, after: ImportRequest) -> bool:
    kinds, orders = after.mapping.kinds, after.mapping.orders
    return before != after and before.choosing(kinds=kinds, orders=orders) == after


def with_usual_kind(before: ImportRequest, name: str) -> ImportRequest:
    kinds, orders = before.mapping.kinds, before.mapping.orders
    return before.choosing(kinds=_without(kinds, name), orders=_without(orders, name))


def with_uncertainty(dataset: StoredDataset, name: str, way: Uncertainty | None) -> ImportRequest:
    """None makes the attribute exact again."""
    attribute, before = _find(dataset, name), dataset.import_request
    if way == attribute.uncertainty:
        return before
    if attribute.uncertainty and name not in before.mapping.uncertain:
        raise InputError(
            f"The cells of {name!r} hold {attribute.uncertainty.kind}. To use one value for each, "
            "choose Averaging when you grow a tree."
        )
    if way is None:
        return without_uncertainty(before, name)
    if way.kind in ("gaussian", "uniform") and attribute.kind != "numeric":
        raise InputError(f"{name!r} is not a number, so it cannot be {way.kind}.")
    if way.kind == "probabilities" and attribute.kind == "numeric":
        raise InputError(f"{name!r} is a number, and only levels have probabilities.")
    return before.choosing(uncertain=before.mapping.uncertain | {name: way})


def without_uncertainty(before: ImportRequest, name: str) -> ImportRequest:
    return before.choosing(uncertain=_without(before.mapping.uncertain, name))


def describe_uncertainty(way: Uncertainty) -> str:
    amount = f"from {way.spread}" if isinstance(way.spread, str) else number(way.spread)
    words = {
        "gaussian": f"Gaussian, deviation {amount}",
        "uniform": f"uniform, half-width {amount}",
    }
    return words.get(way.kind, way.kind)


def can_be_numeric(attribute: Attribute) -> bool:
    levels = attribute.levels
    return not levels or any(re.fullmatch(r"[-+]?[\d.,]+", level) for level in levels)


class KeptChoice(NamedTuple):
    """A choice that the import page has no control for, and what its Undo button sends."""

    words: str
    name: str
    value: str = ""


def kept_choices(mapping: Mapping) -> list[KeptChoice]:
    kept = [KeptChoice(f"{name}: {kind}", "kind", name) for name, kind in mapping.kinds.items()]
    kept += [
        KeptChoice(f"{name}: in order", "kind", name)
        for name in mapping.orders
        if name not in mapping.kinds
    ]
    kept += [KeptChoice(f"{name}: uncertain", "uncertain", name) for name in mapping.uncertain]
    if mapping.leave_out:
        kept.append(KeptChoice(f"{count_of(len(mapping.leave_out), 'meter')} left out", "left_out"))
    for own in mapping.by_file:
        if own.options.copies:
            words = f"{_listed(own.scope.files)}: {COPIES[own.options.copies]}"
            kept.append(KeptChoice(words, "table", short_key(own.scope)))
    return kept


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else count_of(len(names), "file")


def describe_reread(before: Fingerprints, after: Fingerprints) -> list[str]:
    """Sentences on the files and folders that both versions read in place."""
    old, new = (
        {
            (name, member): state
            for name in before.keys() & after.keys()
            for member, state in listings[name].items()
        }
        for listings in (before, after)
    )
    changed = {file for file in old.keys() & new.keys() if old[file] != new[file]}
    found = {"Added": {*new} - {*old}, "Read the changed": changed, "Removed": {*old} - {*new}}
    return [
        f"{verb} {_listed(sorted(member or name for name, member in files))}."
        for verb, files in found.items()
        if files
    ]


def describe_change(before: ImportRequest, after: ImportRequest, reread: Sequence[str] = ()) -> str:
    """`reread` holds the sentences of `describe_reread`."""
    old, new, sentences = before.mapping, after.mapping, [*reread]
    for verb, now, then in (("Added", after, before), ("Removed", before, after)):
        if names := [Path(name).name for name in now.files if name not in then.files]:
            sentences.append(f"{verb} {_listed(names)}.")
    for verb, has, lacks in (("Left out", new, old), ("Brought back", old, new)):
        if meters := {*has.leave_out} - {*lacks.leave_out}:
            sentences.append(f"{verb} {count_of(len(meters), 'meter')}.")
    for name in old.kinds | new.kinds:
        if old.kinds.get(name) != new.kinds.get(name):
            sentences.append(f"Made {name} {new.kinds.get(name, 'automatic')}.")
        elif old.orders.get(name) != new.orders.get(name):
            sentences.append(f"Reordered {name}.")
    for name in old.uncertain | new.uncertain:
        if not (way := new.uncertain.get(name)):
            sentences.append(f"Made {name} exact.")
        elif way != old.uncertain.get(name):
            sentences.append(f"Made {name} uncertain: {describe_uncertainty(way)}.")
    if changed := sorted({name for name, _ in _options(old) ^ _options(new)}):
        sentences.append(f"Changed the mapping: {', '.join(changed).replace('_', ' ')}.")
    return " ".join(sentences) or "Imported again."


def _options(mapping: Mapping) -> set[tuple[str, str]]:
    """The import page's choices, whichever files they are tied to."""
    return {
        (name.removeprefix("default_"), repr(value))
        for options in (mapping, *(own.options for own in mapping.by_file))
        for name, value in options.chosen().items()
        if name not in (*LATER_CHOICES, "by_file")
    }


def _find(dataset: StoredDataset, name: str) -> Attribute:
    for attribute in dataset.data.schema.attributes:
        if attribute.name == name:
            return attribute
    raise InputError(f"The dataset has no attribute {name!r}.")


def _without(by_attribute: dict[str, Any], name: str) -> dict[str, Any]:
    return {other: choice for other, choice in by_attribute.items() if other != name}


def _check_order(order: Sequence[str], levels: Sequence[str]) -> None:
    if lacking := Counter(levels) - Counter(order):
        raise InputError(f"The order lacks the level {next(iter(lacking))!r}.")
    if levels and (extra := Counter(order) - Counter(levels)):
        raise InputError(f"{next(iter(extra))!r} is listed twice, or is not a level.")

"""Which labels are import, export, net or no electricity, and which of them may be added up."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.ingest.detection.head import Head
from engine.ingest.detection.series import take_turns
from engine.ingest.mapping import FLOWS, Flow, Mapping, OpenQuestion, open_question
from engine.ingest.parsing import vocabulary
from engine.jit import Array

_PROPOSED: dict[int | None, Flow] = {
    vocabulary.IMPORT: "import",
    vocabulary.EXPORT: "export",
    vocabulary.REACTIVE: "ignored",
}


def proposed_flow(name: str) -> Flow | None:
    """What the words of a label or a header propose. A tariff's name proposes import."""
    if vocabulary.OTHER_COMMODITY(name):
        return "ignored"
    flow = _PROPOSED.get(vocabulary.direction_of(name))
    return flow or ("import" if vocabulary.REGISTER(name) else None)


def combined_flow(flows: Iterable[Flow]) -> Flow:
    """That of a reading with several labels: the day rate's export is export."""
    return max(flows, key=("import", "net", "export", "ignored").index, default="import")


def used_flows(mapping: Mapping) -> tuple[Flow, ...]:
    """Those that the chosen channel is made of. A doubt about any other changes no curve."""
    return ("import", "export") if mapping.channel == "net" else (mapping.channel or "import",)


def are_siblings(names: Sequence[str]) -> bool:
    """Whether they differ only in the name of a register: `T1 kWh` and `T2 kWh`, not `T1 kW`."""
    if all(map(vocabulary.is_code, names)):
        return True
    rests = set(map(vocabulary.REGISTER.removed_from, names))
    return len(rests) == 1 and all(map(vocabulary.REGISTER, names))


def are_tariffs(labels: Iterable[str]) -> bool:
    """Whether they name tariffs and nothing more. Further words that differ may be directions."""
    labels = list(labels)
    rests = set(map(vocabulary.REGISTER.removed_from, labels)) - {""}
    return len(rests) < 2 and any(map(vocabulary.REGISTER, labels))


def label_flows(
    head: Head,
    columns: Sequence[str],
    keys: Sequence[str],
    active: Array,
    electric: Array,
    mapping: Mapping,
) -> dict[str, dict[str, Flow]]:
    """The flow of each label in the first rows.

    `active` marks the rows that count anything, and `electric` those in a unit of electricity.
    """
    listed = [column for column in columns if _listed(head.labels(column), mapping)]
    found = {}
    for column in columns:
        by_list = bool(mapping.imports) and column in (listed or columns[-1:])
        flows = {label: _flow(column, label, by_list, mapping) for label in head.labels(column)}
        rows = {label: electric[head.has(column, [label])] for label in flows}
        other = [label for label in flows if len(rows[label]) and not rows[label].any()]
        flows |= dict.fromkeys(other, "ignored")
        # A lone label has nothing to be told from.
        is_lone = len(flows) - len(other) == 1
        if is_lone and not (by_list or column in {*mapping.roles, *mapping.labels}):
            flows = {label: flow or "import" for label, flow in flows.items()}
        found[column] = flows
    for column, flows in found.items():
        if unknown := [label for label, flow in flows.items() if flow is None]:
            raise which_labels(head.name, column, list(flows), unknown[0], mapping)
    known = {column: {k: v for k, v in flows.items() if v} for column, flows in found.items()}
    for column in columns:
        _check_sums(head, column, known, keys, active & electric, mapping)
    return known


def later_flow(column: str, label: str, known: dict[str, Flow], mapping: Mapping) -> Flow | None:
    """That of a label which the first rows lack. Only its name is evidence, so None is usual."""
    for other in (other for other in known if other.casefold() == label.casefold()):
        return known[other]
    flow = _flow(column, label, bool(mapping.imports) and _governs(known, mapping), mapping)
    alike = [other for other, theirs in known.items() if theirs == flow]
    is_safe = flow not in used_flows(mapping) or not alike or are_siblings([*alike, label])
    return flow if is_safe or _is_chosen(column, label, mapping) else None


def is_own_register(column: str, label: str, known: dict[str, Flow], mapping: Mapping) -> bool:
    """Whether its readings may be added to others. If not, they clash with any of their time."""
    is_named = vocabulary.REGISTER(label) or vocabulary.is_code(label)
    return len(known) > 1 or is_named or _is_chosen(column, label, mapping)


def which_labels(
    name: str, column: str, labels: Sequence[str], doubtful: str, mapping: Mapping
) -> OpenQuestion:
    is_begun = mapping.imports or mapping.labels.get(column)
    if is_begun or len(labels) == 1 or used_flows(mapping) != ("import",):
        text = f"{name}: what are the readings with {doubtful!r} in {column!r}?"
        return open_question("labels", text, tuple(FLOWS), column, doubtful)
    text = (
        f"{name} has readings of several kinds, which differ in {column!r}. "
        "Which of its labels are imported energy? Those are added up."
    )
    return open_question("imports", text, labels, column)


def _listed(labels: Iterable[str], mapping: Mapping) -> bool:
    return not {label.casefold() for label in labels}.isdisjoint(map(str.casefold, mapping.imports))


def _governs(known: dict[str, Flow], mapping: Mapping) -> bool:
    return _listed(known, mapping) or "import" not in known.values()


def _stated(column: str, label: str, mapping: Mapping) -> Flow | None:
    flows = mapping.labels.get(column, {})
    alike = (flow for name, flow in flows.items() if name.casefold() == label.casefold())
    return flows.get(label) or next(alike, None)


def _is_chosen(column: str, label: str, mapping: Mapping) -> bool:
    return bool(_stated(column, label, mapping)) or _listed([label], mapping)


def _flow(column: str, label: str, by_list: bool, mapping: Mapping) -> Flow | None:
    """With `by_list`, the column's imported labels are all in `mapping.imports`."""
    if _is_chosen(column, label, mapping):
        return _stated(column, label, mapping) or "import"
    flow = proposed_flow(label)
    if by_list and (flow == "import" or (flow is None and "export" not in used_flows(mapping))):
        return "ignored"
    return flow


def _check_sums(
    head: Head,
    column: str,
    known: dict[str, dict[str, Flow]],
    keys: Sequence[str],
    active: Array,
    mapping: Mapping,
) -> None:
    """Ask before adding up labels that count at the same time: one may restate another."""
    others = [other for other in known if other != column]
    for other in others:
        active = active & ~head.has(other, [k for k, v in known[other].items() if v == "ignored"])
    moments = head.groups([*keys, *others])
    for flow in {"import", *used_flows(mapping)}:
        labels = [label for label, theirs in known[column].items() if theirs == flow]
        guessed = [label for label in labels if not _is_chosen(column, label, mapping)]
        if len(labels) < 2 or not guessed or are_siblings(labels):
            continue
        counting = (moments[active & head.has(column, [label])] for label in labels)
        undirected = [label for label in guessed if vocabulary.direction_of(label) is None]
        is_explained = not undirected or are_tariffs(undirected)
        turns = take_turns([np.isin(np.arange(moments.max() + 1), at) for at in counting])
        if not (is_explained and turns):
            raise which_labels(head.name, column, list(known[column]), guessed[0], mapping)

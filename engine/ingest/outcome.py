"""Say in plain words what an import gives, so that a misread file shows before it is used."""

from collections.abc import Iterator, Sequence

from engine.ingest.detection.flows import used_flows
from engine.ingest.detection.plan import Plan
from engine.ingest.mapping import Mapping

MAX_NAMED = 5


def describe_size(meters: int, step_minutes: int, kwh_a_day: float, sampled: bool = False) -> str:
    kwh = f"{kwh_a_day:,.0f}" if abs(kwh_a_day) >= 100 else f"{kwh_a_day:.3g}"
    counted = f"{meters:,} meter{'s' * (meters != 1)}" + " in the first rows" * sampled
    return f"{counted}, in steps of {step_minutes} minutes, with {kwh} kWh a meter and day."


def describe_columns(plans: Sequence[Plan]) -> list[str]:
    """Where the meters and the readings come from, and what is left out."""
    sentences = (sentence for plan in plans for sentence in _sentences(plan, plan.mapping))
    return list(dict.fromkeys(sentences))


def _sentences(plan: Plan, mapping: Mapping) -> Iterator[str]:
    if plan.is_standard:
        return
    used = ("import", "export", "net") if mapping.channel == "net" else used_flows(mapping)
    # A label of exports turns a column's readings into exports.
    by_label = any(flow != "import" for flows in plan.labels.values() for flow in flows.values())
    taken = [each.name for each in plan.series if each.flow in used or by_label]
    units = ", ".join(sorted({measure.name for measure in plan.measures if measure}))
    if plan.corrected_measure:
        units = f"{plan.corrected_measure.name}, as chosen"
    elif plan.unit:
        units = f"the unit in {plan.unit!r}"
    if plan.meter:
        yield f"Meters are told apart by {plan.meter!r}."
    if plan.layout == "meters":
        yield f"Each of {_named(taken)} is a meter, in {units}."
    elif plan.slots:
        yield f"Readings are from the slots that start with {_named(taken)}, in {units}."
    else:
        yield f"Readings are from {_named(taken)}, in {units}."
    kept = set(taken)
    left_out = [each.name for each in plan.series if each.name not in kept]
    left_out += [column for column, role in plan.roles().items() if role == "ignored"]
    if left_out:
        yield f"Columns that are left out: {_named(left_out)}."
    for column, flows in plan.labels.items():
        unwanted = "ignored", *([] if "export" in used else ["export"])
        if "import" not in used and "export" in flows.values():
            unwanted = (*unwanted, "import")
        if labels := [label for label in flows if flows[label] in unwanted]:
            yield f"Rows that are left out have {_named(labels)} in {column!r}."
    if plan.extras:
        yield f"Kept as attributes, not as readings: {_named(plan.extras)}."


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(map(repr, names[:MAX_NAMED])) + more

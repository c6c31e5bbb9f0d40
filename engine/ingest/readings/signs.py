"""Ask about readings that are all negative, as where a system books what is drawn as a debit."""

from collections import Counter
from collections.abc import Sequence

from engine.errors import InputError
from engine.ingest.detection.plan import Plan
from engine.ingest.mapping import CHOICES, FileScope, Mapping, OpenQuestion, Question
from engine.ingest.parsing.vocabulary import Measure
from engine.ingest.readings.evidence import FileEvidence

# A few error codes may be positive among the negative readings, or negative among zeros.
TIMES_THE_OTHERS, LEAST_READINGS = 100, 12


def check_signs(plans: Sequence[Plan], seen: Sequence[FileEvidence], mapping: Mapping) -> None:
    """Files with one header count together, since one meter among many may only generate."""
    positives, negatives = Counter[str](), Counter[str]()
    for plan, found in zip(plans, seen, strict=True):
        positives[plan.table.header_key] += found.positives
        negatives[plan.table.header_key] += found.negatives
    for plan in plans:
        header, measure = plan.table.header_key, _only_measure(plan, mapping)
        if not measure:
            continue
        if measure.factor < 0 and _prevail(positives[header], negatives[header]):
            raise InputError(
                f"The readings of {plan.name} are positive, and {measure.name} would make them "
                "negative. Give that unit only for the files that need it, in a mapping's by_file."
            )
        # A multiple has settled the sign.
        if measure.name in CHOICES["unit"] and _prevail(negatives[header], positives[header]):
            text = f"The readings of {plan.name} are negative. Does it write its load that way?"
            choices = f"-1 {measure.name}", f"1 {measure.name}"
            words = "Yes, turn the sign", "No, keep them negative"
            question = Question("unit", text, choices, words=words)
            raise OpenQuestion(question).about(FileScope(header))


def _prevail(readings: int, others: int) -> bool:
    return readings >= max(LEAST_READINGS, TIMES_THE_OTHERS * others)


def _only_measure(plan: Plan, mapping: Mapping) -> Measure | None:
    """The one unit of the wanted readings. A net load and a standard's readings have their sign."""
    if plan.is_standard or mapping.channel == "net":
        return None
    if all(series.flow != (mapping.channel or "import") for series in plan.series):
        return None
    measures = plan.row_measures or set(plan.measures)
    return plan.corrected_measure or (next(iter(measures)) if len(measures) == 1 else None)

"""Notice new readings of another size than the earlier ones, as under a header's wrong unit."""

from collections.abc import Sequence

from engine.dataset import Dataset
from engine.ingest.building.whole import BuiltCurves
from engine.ingest.detection.plan import Plan
from engine.ingest.mapping import FileScope, open_question

# No season changes the use of a set of meters so many times over.
ODD_FACTOR = 50
# From here on, a unit that is a thousand times off is the likeliest cause.
UNIT_FACTOR = 200


def check_size(base: Dataset, built: BuiltCurves, new: Sequence[Plan]) -> str:
    """Ask for the unit if that would explain the new curves' size. Otherwise, any warning."""
    now = _new_curves_kwh(base, built)
    if now is None:
        return ""
    was = base.energy_kwh / base.n_curves
    sizes = f"add {now:,.2f} kWh a curve, where the earlier curves have {was:,.2f}"
    is_unit_given = any(plan.mapping.unit for plan in new)
    if new and not is_unit_given and now > 0 and not 1 / UNIT_FACTOR < now / was < UNIT_FACTOR:
        question = open_question("unit", f"The new files {sizes}. What unit are they in?")
        raise question.about(FileScope(files=tuple(plan.name for plan in new)))
    if 1 / ODD_FACTOR <= now / was <= ODD_FACTOR:
        return ""
    return (
        f"Check the new files' unit and sign, and that they hold no running totals: they {sizes}."
    )


def _new_curves_kwh(base: Dataset, built: BuiltCurves) -> float | None:
    """The mean energy of the new curves, or None if it cannot be set beside the earlier ones'."""
    more, mapping = built.storage.n_rows - base.n_curves, built.surveyed.recipe.mapping
    has_new_meters = sum(shard.n_meters for shard in built.storage.shards) > 1.1 * base.n_meters
    # A net load may be near zero in one season, and large in the next.
    is_unlike = has_new_meters or mapping.channel == "net" or mapping.period != base.schema.period
    if more <= 0 or is_unlike or base.energy_kwh <= 0:
        return None
    now = (built.energy_kwh - base.energy_kwh) / more
    partial_days = built.tally.counts["incomplete"] - base.origin["summary"]["incomplete_curves"]
    # A few readings of a day, or an outage, are small for good reason.
    is_small_anyway = 0 <= now < base.energy_kwh / base.n_curves and 2 * partial_days >= more
    return None if is_small_anyway or not now else now

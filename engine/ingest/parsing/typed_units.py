"""Units that people type into an attribute's cells, as in `85 m2`, `12%` or `£1,200`."""

import polars as pl

# Single letters are not among them, since `1A` and `2W` are more often codes than measures.
_UNIT = (
    r"(?:m|ft)[23²³]|sq\.? ?(?:m|ft)\.?|%|° ?[cf]?|[km]w[hp]?|kva|years|yrs|[€£$]|eur|gbp|usd|chf"
)
_FIGURE = r"[+\-−]?\d[\d.,'’ ]*?"
_CELL = rf"(?i)^(?:(?<before>[€£$]) ?)?(?<figure>{_FIGURE}) ?(?<after>{_UNIT})?$"


def _unit_key(text: pl.Expr) -> pl.Expr:
    """One spelling for `m²`, `M2` and `m 2`."""
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[ .]", "")


def split_units(text: pl.Series) -> pl.DataFrame:
    """Each cell's `unit`, or null, and its `figure`, which is the cell itself without a unit."""
    parts = pl.col("cell").str.extract_groups(_CELL).struct
    unit = _unit_key(pl.coalesce(parts.field("after"), parts.field("before")))
    figure = pl.when(unit.is_null()).then("cell").otherwise(parts.field("figure"))
    return text.cast(pl.String).to_frame("cell").select(unit=unit, figure=figure)


def figures_in(text: pl.Series, unit: str) -> pl.Series:
    """Take this unit off the cells. Any other stays, and makes its cell unreadable."""
    if not unit:
        return text
    parts = split_units(text)
    return parts["figure"].zip_with(parts["unit"].eq_missing(unit), text).rename(text.name)

"""Tables of attributes that come in parts, such as a month's weather each, or a corrected copy."""

from dataclasses import dataclass, replace

import polars as pl

from engine.ingest.attributes.columns import folded
from engine.ingest.attributes.join_keys import FILE, LINE, JoinKeys
from engine.ingest.mapping import Copies, DecimalMark, which_copy


@dataclass(frozen=True)
class KeyedRows:
    """The rows of one or more files, with their keys read and their other cells still text."""

    # How each file is keyed, by its name.
    files: dict[str, JoinKeys]
    # The columns that tell the rows apart, and those that become attributes.
    identity: list[str]
    columns: list[str]
    rows: pl.DataFrame
    decimal: DecimalMark

    @property
    def name(self) -> str:
        return " + ".join(self.files)

    @property
    def keys(self) -> JoinKeys:
        return next(iter(self.files.values()))


def continued(table: KeyedRows, part: KeyedRows, copies: Copies | None) -> KeyedRows | None:
    """The table with the rows and columns of the next part, or None if that is another table."""
    spellings = {folded(name): name for name in table.columns}
    renamed = {
        name: spellings.get(folded(name), name) if name not in table.columns else name
        for name in part.columns
    }
    shared = [name for name in renamed.values() if name in table.columns]
    is_timed = [bool(each.keys.time and each.keys.time.has_clock) for each in (table, part)]
    if not shared or {*table.identity} != {*part.identity} or is_timed[0] != is_timed[1]:
        return None
    if len({*renamed.values()}) < len(renamed):
        return None
    identity, new = table.identity, part.rows.rename(renamed)
    once = new.unique(identity, keep="first", maintain_order=True)
    clash = _first_clash(table.rows, once, identity, shared)
    # Tables that have little in common, and disagree on that, only happen to share a header.
    is_copy = 2 * len(shared) >= min(len(table.columns), len(part.columns))
    if clash and (copies == "both" or not is_copy):
        return None
    if clash and not copies:
        raise which_copy(*clash, [part.name], "Keep both, as separate attributes")
    added = new.join(table.rows, identity, "anti", maintain_order="left")
    rows = pl.concat([table.rows, added], how="diagonal")
    if clash and copies == "last":
        rows = rows.update(once, on=identity, include_nulls=True)
    else:
        filled = rows.update(once, on=identity)
        rows = filled.with_columns(rows[name].fill_null(filled[name]) for name in rows.columns)
    columns = list(dict.fromkeys([*table.columns, *renamed.values()]))
    return replace(table, files=table.files | part.files, columns=columns, rows=rows)


def _first_clash(
    old: pl.DataFrame, new: pl.DataFrame, identity: list[str], shared: list[str]
) -> tuple[str, str] | None:
    """Words for the first cell that the two give different values, and the earlier file."""
    pairs = old.unique(identity, keep="first", maintain_order=True).join(
        new, identity, suffix="\0new", maintain_order="left"
    )
    for name in shared:
        cells = [pl.col(column).str.normalize("NFKC") for column in (name, f"{name}\0new")]
        texts = [cell.str.to_lowercase() for cell in cells]
        numbers = [cell.str.replace(",", ".").cast(pl.Float64, strict=False) for cell in cells]
        differs = (numbers[0] != numbers[1]).fill_null(texts[0] != texts[1])
        for row in pairs.filter(differs).head(1).iter_rows(named=True):
            places = [f"{row[FILE + end]}, line {row[LINE + end]}" for end in ("", "\0new")]
            values = [repr(row[name + end]) for end in ("", "\0new")]
            problem = f"{name!r} is {values[0]} in {places[0]}, but {values[1]} in {places[1]}."
            return problem, row[FILE]
    return None

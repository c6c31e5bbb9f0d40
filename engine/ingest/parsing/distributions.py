"""Cells that hold a distribution: samples, `1.2|1.4`, or probabilities, `gas:0.7|oil:0.3`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from engine.dataset.uncertain import SUM_TOLERANCE
from engine.errors import InputError
from engine.ingest.mapping import DecimalMark
from engine.ingest.parsing.cells import BAR, parse_numbers, tidy
from engine.jit import Array

_NUMBER = r"[+−-]?[\d.,]*\d\.?(?:[eE][+-]?\d+)?"
_SHARE = rf"^(.*\S)\s*:\s*({_NUMBER}\s*%?)$"


class BadCell(InputError):
    """A cell cannot be used. Whoever knows where the rows are from adds the place."""

    row = 0


def refuse_first(cells: pl.Series, rows: Array, cause: str) -> None:
    if len(rows):
        error = BadCell(f"{cells.name!r} is {cells[int(rows[0])][:80]!r}, {cause}.")
        error.row = int(rows[0])
        raise error


@contextmanager
def placing_errors(files: str | pl.Series, lines: pl.Series) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        file = files if isinstance(files, str) else files[error.row]
        raise InputError(f"{file}, line {lines[error.row]}: {error}") from error


def parts_of(cells: pl.Series) -> pl.DataFrame:
    """Split cells at the bars. Each part has its `row`, `text`, `level` and `share`."""
    frame = cells.str.split(BAR).to_frame("text").with_row_index("row").drop_nulls().explode("text")
    text = pl.col("text")
    return (
        frame.with_columns(tidy(frame["text"]))
        .drop_nulls()
        .with_columns(
            level=pl.coalesce(text.str.extract(_SHARE, 1), text), share=text.str.extract(_SHARE, 2)
        )
    )


def forms_of(cells: pl.Series) -> dict[str, int]:
    """Count the parts of barred cells that are samples, probabilities or neither."""
    parts = parts_of(cells.filter(cells.str.contains(BAR, literal=True)))
    samples = int(parts["text"].str.contains(f"^{_NUMBER}$").sum())
    shares = int((parts["share"].is_not_null() & ~parts["text"].str.contains(r"^\d+:\d\d$")).sum())
    return {"samples": samples, "probabilities": shares, "": len(parts) - samples - shares}


def read_samples(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    parts = parts_of(cells)
    numbers, unreadable = parse_numbers(parts["text"], mark)
    refuse_first(cells, parts["row"].to_numpy()[unreadable], "but samples must be numbers")
    known = parts.select("row", value=pl.Series(numbers)).drop_nans()
    lists = known.group_by("row").agg("value")
    every = pl.DataFrame({"row": pl.arange(len(cells), dtype=pl.UInt32, eager=True)})
    return every.join(lists, "row", "left", maintain_order="left")["value"].rename(cells.name)


def read_probabilities(cells: pl.Series, levels: dict[str, str]) -> pl.Series:
    """`levels` has the level of each spelling. A level that stands alone is certain."""
    parts = parts_of(cells)
    rows, written = parts["row"].to_numpy(), parts["share"].fill_null("1")
    shares = parse_numbers(written.str.strip_chars(" %").str.replace(",", "."), "point")[0]
    shares /= np.where(written.str.ends_with("%").to_numpy(), 100, 1)
    refuse_first(cells, rows[~(shares >= 0)], "but a probability is a number from 0 to 1")
    names = sorted(set(levels.values()))
    positions = {spelling: names.index(level) for spelling, level in levels.items()}
    matrix = np.zeros((len(cells), len(names)))
    np.add.at(matrix, (rows, parts["level"].replace_strict(positions).to_numpy()), shares)
    totals, known = matrix.sum(axis=1), np.bincount(rows, minlength=len(cells)) > 0
    if len(wrong := np.flatnonzero(known & (np.abs(totals - 1) > SUM_TOLERANCE))):
        refuse_first(cells, wrong, f"whose probabilities add up to {totals[wrong[0]]:.4g}, not 1")
    structs = pl.DataFrame(matrix, names, orient="row").to_struct(cells.name)
    return pl.select(pl.when(pl.Series(known)).then(structs)).to_series().rename(cells.name)

"""Write exports whole or not at all."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from engine.dataset.files import published
from engine.errors import InputError
from engine.ingest.parsing.cells import excel_safe

ROW_FORMATS = ("csv", "parquet")
LONGEST_STEM = 60


def file_name(title: str, format: str) -> str:
    """A name that is safe on any disk, in a header and on a command line."""
    stem = "-".join(re.findall(r"\w+", unicodedata.normalize("NFC", title)))[:LONGEST_STEM]
    is_device = re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", stem)
    return f"{stem.strip('-') if stem and not is_device else 'loadtree'}.{format}"


def format_of(out: Path, formats: tuple[str, ...]) -> str:
    """Also refuses a place that cannot be written, before any work is done."""
    format = out.suffix.lower().removeprefix(".")
    if format not in formats:
        raise InputError(f"Cannot write {out.name}: its name must end in .{', .'.join(formats)}.")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write {out}: name a file in an existing folder.")
    return format


def write_rows(frames: Iterable[pl.DataFrame], out: Path) -> None:
    """As CSV or Parquet, one frame at a time."""
    as_csv, parquet, is_empty = format_of(out, ROW_FORMATS) == "csv", None, True
    with published(out) as aside, ExitStack() as stack:
        file = stack.enter_context(aside.open("wb"))
        for frame in frames:
            if as_csv:
                _without_formulas(frame).write_csv(
                    file, include_header=is_empty, float_scientific=False
                )
            else:
                table = frame.to_arrow()
                parquet = parquet or stack.enter_context(pq.ParquetWriter(file, table.schema))
                parquet.write_table(table)
            is_empty = False
        if is_empty:
            raise InputError("There are no rows to write.")


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    def safe(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            suspects = column.filter(column.str.contains(r"^\s*[=@+-]")).unique()
            if len(suspects):
                column = column.replace({text: excel_safe(text) for text in suspects})
        return column.rename(excel_safe(column.name))

    return pl.DataFrame([safe(column) for column in frame.iter_columns()])

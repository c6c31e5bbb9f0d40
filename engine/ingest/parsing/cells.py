"""Tidy the text of cells, encode it as a dictionary, and parse numbers from it."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset.columns import contiguous
from engine.ingest.mapping import DecimalMark, open_question
from engine.ingest.parsing.vocabulary import Measure
from engine.jit import Array

# This separates the samples or the probabilities within one cell.
BAR = "|"
MISSING_WORDS = (
    *("", "null", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "<na>", "\\n"),
    *("?", "-", "--", "–", "—"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!"),
)
# Fixed-width exports may leave a NUL, which PostgreSQL cannot store.
_PADDING = " \t\r\n\0\xa0\u202f\u200b\ufeff"
_MISSING, _EMPTY = (pa.array(words, pa.large_string()) for words in (MISSING_WORDS, [""]))
# 1.234 and 1,234 are each a thousand to some and one to others.
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WITH_POINT = r"^[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?$"
_WITH_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?$"
# Fewer distinct numbers with the other decimal mark may be slips.
MIN_FOREIGN_NUMBERS = 5
# So many rows of a table's columns are pooled to find its decimal mark.
DECIMAL_ROWS = 2000


@dataclass(frozen=True)
class Coded:
    """A dictionary-encoded column, so that each distinct value is parsed only once."""

    codes: Array
    # The distinct values as tidy text, with null for missing cells.
    labels: pl.Series

    @classmethod
    def of(cls, column: pa.ChunkedArray, keep_words: bool = False) -> "Coded":
        """With `keep_words`, only an empty cell is missing: a meter may be called NA."""
        array = contiguous(column)
        if pa.types.is_nested(array.type):
            array = _with_bars(pl.Series(array)).to_arrow()
        if array.type == pa.null():
            array = array.cast(pa.string())
        if not pa.types.is_dictionary(array.type):
            array = array.dictionary_encode()
        labels = tidy(_as_text(pl.Series(array.dictionary)), keep_words)
        indices = array.indices
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(labels))
            labels = labels.extend_constant(None, 1)
        return cls(indices.to_numpy().astype(np.int32, copy=False), labels)

    def text(self) -> pl.Series:
        return self.labels.gather(self.codes)

    def at(self, rows: Array) -> pl.Series:
        return self.labels.gather(self.codes[rows])


def tidy(text: pl.Series, keep_words: bool = False) -> pl.Series:
    """Strip padding and a spreadsheet's `="..."`, and turn missing cells into null."""
    # A call to Arrow costs a tenth of one to Polars, which matters with thousands of columns.
    cells = pc.utf8_trim(text.to_arrow().cast(pa.large_string()), _PADDING)
    if pc.any(pc.or_(pc.invert(pc.string_is_ascii(cells)), pc.ends_with(cells, '"'))).as_py():
        written = pl.Series(cells).str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
        cells = written.str.replace(r'^=?"\s*(.*?)\s*"$', "$1").to_arrow()
    missing = pc.is_in(pc.ascii_lower(cells), _EMPTY if keep_words else _MISSING)
    return pl.Series(text.name, pc.if_else(missing, None, cells) if missing.true_count else cells)


def _with_bars(values: pl.Series) -> pl.Series:
    """Write lists of samples and structs of probabilities as a text file would have them."""
    kind, cell = values.dtype, pl.col("cell")
    if isinstance(kind, pl.Struct) and all(field.dtype.is_numeric() for field in kind.fields):
        shares = (
            pl.lit(f"{field.name}:") + cell.struct[at].fill_null(0).cast(pl.String)
            for at, field in enumerate(kind.fields)
        )
        text: pl.Expr = pl.when(cell.is_not_null()).then(pl.concat_str(shares, separator=BAR))
    elif isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric():
        text = cell.cast(pl.List(pl.Float64)).cast(pl.List(pl.String)).list.join(BAR)
    else:
        return _as_text(values)
    return values.to_frame("cell").select(text).to_series()


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.strftime("%Y-%m-%d %H:%M:%S" + ("%:z" if values.dtype.time_zone else ""))
    if isinstance(values.dtype, pl.Duration):
        seconds = values.dt.total_seconds()
        return (seconds // 3600).cast(pl.String) + ":" + (seconds // 60 % 60).cast(str).str.zfill(2)
    if values.dtype.is_float():
        return values.cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        return pl.Series([None] * len(values), dtype=pl.String)
    return values.cast(pl.String)


def _bare(text: pl.Series) -> pl.Series:
    """Remove the spaces and apostrophes that group digits, and give negatives a plain minus."""
    grouped = r"(\d)[\s'’](\d{3})"
    text = text.str.replace_all(grouped, "$1$2").str.replace(grouped, "$1$2")
    text = text.str.normalize("NFKC").str.replace(r"^'", "").str.replace(r"^[−–]", "-")
    return text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def without_unit(text: pl.Series, measure: Measure | None) -> pl.Series:
    """`0.5 kWh` under a header in kWh is 0.5. Any other unit stays, and makes it unreadable."""
    return text.str.replace(rf"(?i)(\d)\s*{measure.name}\s*$", "$1") if measure else text


def decimal_mark(text: pl.Series) -> DecimalMark | None:
    """Return the decimal mark that the numbers prove, if they prove one."""
    with suppress(pa.ArrowInvalid):
        # Numbers that are all plain can only show a point.
        cells = text.to_arrow()
        cells.cast(pa.float64())
        marked = cells.filter(pc.match_substring(cells, "."))
        return "point" if pc.match_substring_regex(marked, _WITH_COMMA).false_count else None
    text = _bare(tidy(text))
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas else "point" if points > commas else "comma"


def infer_decimal_mark(text: pl.Series, delimiter: str, place: str) -> DecimalMark:
    marked = text.filter(text.str.contains_any([".", ","])).unique(maintain_order=True)
    if mark := decimal_mark(marked):
        return mark
    marked = tidy(marked)
    doubtful = marked.filter(marked.str.contains(_EITHER))
    if delimiter != ";":
        doubtful = doubtful.filter(doubtful.str.contains(","))
    if len(doubtful):
        raise open_question(
            "decimal",
            f"{place}: {doubtful[0]} could have decimals or thousands. "
            "Is the decimal mark a point or a comma?",
        )
    return "point"


def parse_numbers(text: pl.Series, mark: DecimalMark) -> tuple[Array, Array]:
    """Return the numbers, with NaN for none, and a mask of the cells that are unreadable."""
    simple = text
    if mark == "comma":
        simple = text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    numbers = simple.cast(pl.Float64, strict=False).to_numpy(writable=True)
    unreadable = np.zeros(len(numbers), bool)
    others = np.flatnonzero(~np.isfinite(numbers))
    if len(others):
        cells = Coded.of(pa.chunked_array([text.gather(others).to_arrow()]))
        parsed = _parse_written_numbers(cells.labels, mark)
        absent = (cells.labels.str.to_lowercase() == "none").fill_null(True).to_numpy()
        numbers[others] = parsed[cells.codes]
        unreadable[others] = (np.isnan(parsed) & ~absent)[cells.codes]
    return numbers, unreadable


def _parse_written_numbers(text: pl.Series, mark: DecimalMark) -> Array:
    cell = pl.col("cell")
    point = pl.when(cell.str.contains(_WITH_POINT)).then(cell.str.replace_all(",", ""))
    comma = pl.when(cell.str.contains(_WITH_COMMA)).then(
        cell.str.replace_all(".", "", literal=True).str.replace(",", ".")
    )
    own, other = (point, comma) if mark == "point" else (comma, point)
    frame = _bare(text).to_frame("cell").select(own=own, other=other).cast(pl.Float64, strict=False)
    first, second = frame["own"], frame["other"]
    # Where rows with either mark were put together, `1.285` beside `0.285` is not a thousand.
    foreign = (first.is_null() & second.is_not_null()).sum()
    if foreign >= max(MIN_FOREIGN_NUMBERS, first.count() / 5):
        first, second = second, first
    numbers = first.fill_null(second).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def number_share(text: pl.Series) -> float:
    """The share of the cells that are not missing which hold numbers; 0 if all are missing."""
    numbers, unreadable = parse_numbers(text, "point")
    found = int(np.isfinite(numbers).sum())
    return found / max(1, found + int(unreadable.sum()))


def excel_safe(text: str) -> str:
    """Quote text that a spreadsheet would otherwise run as a formula."""
    return "'" + text if re.match(r"\s*(?:[=@]|[+-](?![\d.]+$))", text) else text

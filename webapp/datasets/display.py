"""Proposals and distributions, in the shape that the templates show them."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from django.utils.text import Truncator

from engine.analysis.overview import ValueCounts
from engine.dataset import Attribute
from engine.formatting import significant
from engine.ingest import FileDescription, Mapping, Proposal
from webapp.datasets.changes import describe_uncertainty
from webapp.datasets.forms import WORDS
from webapp.datasets.models import ImportSource, StoredDataset
from webapp.places import pointers

TABLES_SHOWN = 4
COLUMNS_SHOWN = 40
LEVELS_NAMED = 3
FORMS = {
    **WORDS,
    "nem12": "NEM12",
    "green_button": "Green Button",
    "mscons": "MSCONS",
    "attributes": "Attribute table",
    "unknown": "Readings",
    "table": "Plain table",
}


def file_rows(source: ImportSource) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "label": file_label(name),
            "bytes": path.stat().st_size if (path := source.files_folder / name).exists() else 0,
            "in_place": name.endswith(pointers.ENDING),
            "is_table": name in source.attribute_files,
            "stands_alone": name == source.import_request.plain_table,
        }
        for name in source.files
    ]


def file_label(name: str) -> str:
    path = Path(name)
    return f"{path.name} ({path.parent})" if path.parent.name else name


def first_rows(proposal: Proposal) -> list[dict[str, Any]]:
    """The latest files are shown, as they are the ones that have not been checked before."""
    files = (*proposal.files[-TABLES_SHOWN:], *proposal.attribute_files[-TABLES_SHOWN:])
    return [
        {
            "name": file.name,
            "form": FORMS.get(file.layout, file.layout),
            "columns": [
                (column, _role(column, file, proposal.mapping))
                for column in file.columns[:COLUMNS_SHOWN]
            ],
            "more_columns": max(0, len(file.columns) - COLUMNS_SHOWN),
            "rows": [row[:COLUMNS_SHOWN] for row in file.rows[:5]],
        }
        for file in files
    ]


def _role(column: str, file: FileDescription, mapping: Mapping) -> str:
    roles = {"Meter": (mapping.meter,), "Time": mapping.time, "Readings": mapping.value}
    found = (role for role, columns in roles.items() if column in columns)
    return "" if file.layout == "attributes" else next(found, "")


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    share: float
    # As a percentage of the longest bar.
    length: int


@dataclass(frozen=True)
class AttributeRow:
    attribute: Attribute
    found: ValueCounts
    row_noun: str

    @property
    def uncertainty(self) -> str:
        way = self.attribute.uncertainty
        return describe_uncertainty(way) if way else ""

    @property
    def counted(self) -> str:
        return "meter" if self.attribute.varies_by == "meter" else self.row_noun

    @property
    def missing_share(self) -> float:
        return self.found["missing"] / self.found["total"]

    @property
    def more_levels(self) -> int:
        return len(self.attribute.levels) - len(self.found["levels"])

    def bars(self) -> list[Bar]:
        counts, total = self.found["counts"], self.found["total"]
        ranges = [
            f"{significant(low)} to {significant(high)}"
            for low, high in pairwise(self.found["edges"])
        ]
        longest = max([1, *counts])
        return [
            Bar(label, count, count / total, -(-100 * count // longest))
            for label, count in zip(self.found["levels"] or ranges, counts, strict=True)
        ]

    def outline(self) -> str:
        """The bars as one SVG path, in a box of 120 by 30."""
        bars = self.bars()
        width = min(20, 120 / max(1, len(bars)))
        return "".join(
            f"M{at * width:.1f} 30v-{max(1, 0.3 * bar.length):.1f}h{0.8 * width:.1f}V30z"
            for at, bar in enumerate(bars)
            if bar.count
        )

    def in_words(self) -> str:
        edges, mean = self.found["edges"], self.found["mean"]
        if mean is not None:
            if edges[0] == edges[-1]:
                return f"Always {significant(mean)}"
            return f"{significant(edges[0])} to {significant(edges[-1])}, mean {significant(mean)}"
        bars = sorted((bar for bar in self.bars() if bar.count), key=lambda bar: -bar.count)
        named = ", ".join(
            f"{Truncator(bar.label).chars(40)} {bar.share:.0%}" for bar in bars[:LEVELS_NAMED]
        )
        more = len(bars) + self.more_levels - LEVELS_NAMED
        return f"{named} and {more:,} more" if more > 0 else named or "No values"


def attribute_rows(dataset: StoredDataset) -> list[AttributeRow]:
    found, noun = dataset.overview["distributions"], "row" if dataset.is_table else "curve"
    return [AttributeRow(each, found[each.name], noun) for each in dataset.data.schema.attributes]

"""The results of a proposal, which samples the files, and of an import."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from engine.ingest.mapping import Flow, Holds, Layout, Mapping, Question, RoleName

# This file in the dataset's folder has the columns file, line, reason and text.
REJECTED_FILE = "rejected.csv"


@dataclass(frozen=True)
class ColumnRole:
    # None, here and for a label, while a question about it is open.
    role: RoleName | None
    labels: dict[str, Flow | None] = field(default_factory=dict)


@dataclass(frozen=True)
class FileDescription:
    # A member of an archive or a sheet is named after its file: `2024.zip/march.csv`.
    name: str
    layout: Layout | Literal["nem12", "green_button", "mscons", "attributes", "unknown"]
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    # One for each column.
    roles: tuple[ColumnRole, ...]
    # The key under which a mapping keeps the choices for tables like this one.
    header: str
    holds: Holds | None
    # The units that the table itself names.
    units: tuple[str, ...]

    @property
    def file(self) -> str:
        """The name of the file that was given, which may be a folder or an archive."""
        return self.name.partition("/")[0]


@dataclass(frozen=True)
class PreviewCurve:
    meter: str
    date: str | None
    kw: tuple[float | None, ...]


@dataclass(frozen=True)
class Preview:
    slots: tuple[str, ...]
    curves: tuple[PreviewCurve, ...]


@dataclass(frozen=True)
class Proposal:
    files: tuple[FileDescription, ...]
    attribute_files: tuple[FileDescription, ...]
    # The given mapping, filled in as far as the files settle it.
    mapping: Mapping
    questions: tuple[Question, ...]
    preview: Preview | None
    # What the import would give, in sentences. Empty while a question is open.
    outcome: tuple[str, ...] = ()
    # What would stop the import, and what will unless the rest of the files differs from the start.
    problem: str = ""
    doubt: str = ""


class Example(TypedDict):
    file: str
    line: int
    reason: str
    text: str


class Outcome(TypedDict):
    # A key of `ledger.OUTCOMES`.
    outcome: str
    label: str
    readings: int
    energy_kwh: float
    examples: list[Example]


class MeterFlag(TypedDict):
    # One of all_zero, near_empty and extreme.
    flag: str
    label: str
    meters: list[str]


class Join(TypedDict):
    file: str
    on: list[str]
    unmatched_curves: int
    # Some of the keys that the table lacks.
    examples: list[str]


class Summary(TypedDict):
    """`Dataset.origin["summary"]`. `origin["mapping"]` is the mapping to reuse."""

    files: list[str]
    meters: int
    curves: int
    points: int
    step_minutes: int
    energy_kwh: float
    # The energy of import and of export, whichever channel was chosen.
    channels_kwh: dict[str, float]
    # Curves that lack a slot which the clock did not skip.
    incomplete_curves: int
    # The outcomes' readings add up to this.
    readings: int
    outcomes: list[Outcome]
    estimated_readings: int
    # The number of rows in REJECTED_FILE.
    rejected_rows: int
    flags: list[MeterFlag]
    joins: list[Join]
    # Sentences on what was decided or changed: the unit, ending stamps, merged spellings.
    notes: list[str]

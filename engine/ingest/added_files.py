"""When files are added to an import: what they seem to hold, and which choices they inherit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from engine.backends import ThreadBackend
from engine.errors import InputError
from engine.ingest.detection.contents import inspect_files, signs_of
from engine.ingest.detection.sources import Paths, open_tables, sampler, units_for
from engine.ingest.mapping import FILE_OPTIONS, FileChoices, FileScope, Mapping

File = TypeVar("File", str, Path)


def split_files(files: Sequence[File]) -> tuple[list[File], list[File]]:
    """The files of readings, and the tables of attributes. What cannot be opened is the former."""
    readings: list[File] = []
    attributes: list[File] = []
    # Headers that have been found above readings, which need no second look.
    known: set[tuple[str, ...]] = set()
    with sampler() as unpacker:
        for file in files:
            found = readings
            with suppress(InputError):
                tables = open_tables(file, unpacker, [])
                if held := [
                    t
                    for t, head in tables
                    if t.columns in known or signs_of(t, head).may_be_readings
                ]:
                    known.update(table.columns for table in held)
                else:
                    found = attributes
            found.append(file)
    return readings, attributes


def bind_choices(files: Paths, attribute_files: Paths, mapping: Mapping) -> Mapping:
    """Tie the mapping's general options to the headers of these files.

    The files are read as before, and a file that is added inherits them only if it is alike.
    """
    general = mapping.chosen().keys() & {*FILE_OPTIONS, "default_unit"}
    if not general or mapping.layout == "table":
        return mapping
    with sampler(mapping.encoding) as unpacker:
        tables = inspect_files(
            files, attribute_files, unpacker, mapping, [], ThreadBackend()
        ).tables
    by_header = {each.table.header_key: each for each in tables}
    readings = {header: each for header, each in by_header.items() if each.holds == "readings"}
    units = units_for(
        [bool(each.plan and each.plan.names_unit) for each in readings.values()],
        [mapping.choices_for("", header).unit for header in readings],
        mapping,
    )
    unit_of = dict(zip(readings, units, strict=True))
    bound = replace(mapping, **{name: getattr(Mapping(), name) for name in general})
    for header, each in by_header.items():
        applied, own = mapping.for_table("", header), mapping.choices_for("", header)
        # Of the general options, an attribute table takes only the order of dates.
        names = general & {*FILE_OPTIONS} if header in readings else general & {"dates"}
        options = {name: getattr(applied, name) for name in names - {"copies", "holds"}}
        options |= {"holds": each.holds} if mapping.holds else {}
        own = replace(own, **options | {"unit": unit_of.get(header)})
        bound = bound.with_choices(FileScope(header), own)
    if not mapping.copies:
        return bound
    given = {each.table.name.partition("/")[0] for each in tables}
    copies = FileChoices(FileScope(files=tuple(sorted(given))), Mapping(copies=mapping.copies))
    return replace(bound, by_file=(copies, *bound.by_file))

"""Find the columns that hold the readings."""

from collections.abc import Sequence

from engine.errors import InputError
from engine.ingest.detection.head import Head
from engine.ingest.formats.header import is_unnamed
from engine.ingest.mapping import OpenQuestion, open_question
from engine.ingest.parsing import vocabulary


def possible_values(head: Head, columns: Sequence[str]) -> list[str]:
    """The columns of numbers that are not plainly something else."""
    first = head.cells.column_names[0]
    possible = [
        column
        for column in columns
        if not (
            vocabulary.is_other_quantity(column)
            or vocabulary.NOT_ACTIVE(column)
            or vocabulary.QUALITY(column)
        )
        and head.holds_numbers(column)
        and not (column == first and _counts_rows(head, column))
        and not head.holds_long_ids(column)
    ]
    return [column for column in possible if not is_unnamed(column)] or possible


def find_values(head: Head, columns: Sequence[str], has_meter: bool) -> tuple[list[str], bool]:
    """The columns of readings, and whether each is a meter."""
    possible = possible_values(head, columns)
    loads = [column for column in possible if vocabulary.is_load(column)]
    # Among many meters, one may be called `Power station`.
    few_loads = len(possible) > max(3, 4 * len(loads)) and not any(
        map(vocabulary.measure_in, loads)
    )
    if few_loads and not has_meter and (len(loads) != 1 or len(possible) > 20):
        return with_namesakes(head, columns, possible), True
    loads = (
        _narrow(loads) or [column for column in possible if vocabulary.VALUE(column)] or possible
    )
    if has_meter and not are_registers(loads):
        loads = [column for column in loads if head.labels(column)] or loads
    if len(loads) == 1 and not has_meter and not vocabulary.measure_in(loads[0]):
        # A word alone does not single out one series among others that nothing explains.
        rivals = [
            name
            for name in possible
            if len(head.labels(name)) >= 10 and not vocabulary.restates_load(name)
        ]
        if rivals := [name for name in rivals if name not in loads]:
            raise _which(head, loads + rivals)
    if len(loads) == 1 or are_registers(loads):
        return loads, False
    # `Consumption A` and `Consumption B` are meters; `Total kWh` and `Heating kWh` are not.
    kinds = {
        (
            vocabulary.measure_in(name),
            vocabulary.IMPORTED(name),
            vocabulary.EXPORTED(name) or vocabulary.GENERATED(name),
            vocabulary.TOTAL(name),
        )
        for name in loads
    }
    if not has_meter and len(kinds) == 1:
        return with_namesakes(head, columns, loads), True
    choices = loads or [column for column in columns if head.holds_numbers(column)] or columns
    if not choices:
        raise InputError(f"{head.name} has times, but no column of readings.")
    raise _which(head, choices)


def _which(head: Head, choices: Sequence[str]) -> OpenQuestion:
    return open_question("value", f"{head.name}: which column holds the readings?", tuple(choices))


def with_namesakes(head: Head, columns: Sequence[str], meters: list[str]) -> list[str]:
    """Beside `North_office_Oak`, the column `South_school_Wind` is a meter and not the weather."""
    shapes = {(name.count("_"), name.count(" ")) for name in meters}
    shapes, known = {shape for shape in shapes if sum(shape) >= 2}, set(meters)
    return [
        name
        for name in columns
        if name in known
        or (
            (name.count("_"), name.count(" ")) in shapes
            and vocabulary.measure_in(name) == vocabulary.measure_in(meters[0])
            and not (
                vocabulary.is_load(name)
                or vocabulary.is_other_quantity(name.replace("_", " ").split()[0])
            )
            and head.holds_numbers(name)
        )
    ]


def _counts_rows(head: Head, column: str) -> bool:
    labels = head.labels(column)[:20]
    counts = any(labels == [str(n) for n in range(first, first + len(labels))] for first in (0, 1))
    return counts and len(labels) > 1 and not vocabulary.measure_in(column)


def _narrow(loads: list[str]) -> list[str]:
    """Without the columns that another makes needless."""
    if any(map(vocabulary.EXPORTED, loads)):
        # What panels make is not what the meter sends out.
        loads = [
            name for name in loads if vocabulary.EXPORTED(name) or not vocabulary.GENERATED(name)
        ]
    loads = [column for column in loads if vocabulary.measure_in(column)] or loads
    return [column for column in loads if not vocabulary.CUMULATIVE(column)] or loads


def are_registers(columns: Sequence[str]) -> bool:
    """Whether the columns are parts of one meter, which add up in each direction."""
    if len(set(map(vocabulary.is_code, columns))) > 1:
        return False
    sides: dict[int, list[str]] = {}
    for column in columns:
        sides.setdefault(vocabulary.direction_of(column) or vocabulary.IMPORT, []).append(column)
    return len(columns) > 1 and all(len(side) == 1 or _are_parts(side) for side in sides.values())


def _are_parts(columns: Sequence[str]) -> bool:
    """`T1` and `T2` are, but not `T1 kWh` and `T1 kW`."""
    measures = set(map(vocabulary.measure_in, columns))
    return len(measures) == 1 and all(map(vocabulary.REGISTER, columns))

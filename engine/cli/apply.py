"""`loadtree apply` and `loadtree profiles`."""

import shutil
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.cli.export import (
    FloorOption,
    ShareOption,
    TreeArgument,
    print_notes,
    print_result,
    refuse_to_replace,
)
from engine.cli.options import BackendOption, MasterOption, ScratchOption, asking_by_flags
from engine.cli.output import JsonFlag, for_any_reader, print_json, progress_bar
from engine.errors import InputError
from engine.progress import Progress

if TYPE_CHECKING:
    from engine.reports import WrittenFile

Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Ends in .csv or .parquet. By default, print.")
]
Meter = Annotated[str | None, typer.Option(metavar="COLUMN", help="The table's ids.")]
Dates = Annotated[str | None, typer.Option(metavar="dmy|mdy|ymd", help="How to read 03/04/05.")]
Decimal = Annotated[str | None, typer.Option(metavar="point|comma", help="The decimal mark.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of text that is not UTF-8.")]
Holidays = Annotated[str | None, typer.Option(metavar="COUNTRY", help="Whose public holidays.")]


def apply(
    tree: TreeArgument,
    source: Annotated[str, typer.Argument(metavar="DATASET|TABLE")],
    out: Out = None,
    out_folder: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Instead, a Parquet file for each shard.")
    ] = None,
    per_meter: Annotated[bool, typer.Option("--per-meter", help="One row for each meter.")] = False,
    numbers: Annotated[
        bool, typer.Option("--numbers", help="Add each segment’s number, as in reports.")
    ] = False,
    habits: Annotated[bool, typer.Option("--habits", help="Add the meters’ habits.")] = False,
    meter: Meter = None,
    time: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The table's date, or its parts.")
    ] = None,
    dates: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    holidays: Holidays = None,
    backend: BackendOption = "local",
    master: MasterOption = None,
    scratch: ScratchOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Give each row of a dataset or a table its segment."""
    from engine.apply.assign import Assignment
    from engine.apply.parts import publish_parts
    from engine.backends import open_backend
    from engine.dataset import Dataset, files
    from engine.growth.compute import Compute, Runner
    from engine.ingest import Mapping
    from engine.reports import export_segments
    from engine.tree.storage import load_tree

    options = {"meter": meter, "dates": dates, "decimal": decimal, "holidays": holidays}
    mapping = Mapping.from_dict({**options, "time": time or [], "encoding": encoding})
    fitted = load_tree(tree)
    rows = Dataset.open(source) if files.is_folder(files.absolute(source)) else source
    compute = Compute(open_backend(backend, master), scratch=scratch)
    if out_folder:
        if out or not isinstance(rows, Dataset):
            raise InputError("--out-folder takes the place of --out, and needs a dataset.")
        with progress_bar() as progress, Runner(compute, progress) as runner:
            assignment = Assignment(fitted, rows, mapping, per_meter, numbers, habits)
            notes = publish_parts(assignment, out_folder, runner).notes()
        if as_json:
            print_json({"path": out_folder, "customer_data": rows.schema.personal, "notes": notes})
        else:
            print(*notes, f"Wrote {out_folder}.", sep="\n")
        return
    _deliver(
        lambda path, progress: export_segments(
            fitted,
            rows,
            path,
            mapping,
            progress,
            compute,
            per_meter=per_meter,
            numbers=numbers,
            habits=habits,
        ),
        out,
        [Path(source)],
        as_json,
    )


def _date_option(flag: str, help: str) -> Any:
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="DATE", help=help)


def profiles(
    tree: TreeArgument,
    customers: Annotated[Path, typer.Argument(metavar="TABLE", help="A row for each customer.")],
    out: Out = None,
    weather: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A table by date. May be repeated.")
    ] = None,
    year: Annotated[int | None, typer.Option(help="By default, that of the weather.")] = None,
    first_date: Annotated[
        datetime | None, _date_option("--from", "The first date, in place of a year.")
    ] = None,
    last_date: Annotated[datetime | None, _date_option("--to", "The last date.")] = None,
    warmer: Annotated[
        float, typer.Option(metavar="DEGREES", help="Shift the weather, after sizing.")
    ] = 0,
    same_pattern: Annotated[
        bool, typer.Option("--same-pattern", help="Accept seasons that the tree does not know.")
    ] = False,
    energy: Annotated[str | None, typer.Option(metavar="COLUMN", help="The annual kWh.")] = None,
    each: Annotated[bool, typer.Option("--each", help="Each customer, not their sum.")] = False,
    dataset: Annotated[
        str | None, typer.Option(metavar="DATASET", help="The tree's own, to fit its profiles.")
    ] = None,
    meter: Meter = None,
    dates: Dates = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    holidays: Holidays = None,
    floor: FloorOption = 1,
    max_share: ShareOption = None,
    backend: BackendOption = "local",
    master: MasterOption = None,
    scratch: ScratchOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Spread new customers' annual energy over dates and times, by their profiles."""
    from engine.backends import open_backend
    from engine.dataset import Dataset
    from engine.growth.compute import Compute
    from engine.ingest import Mapping
    from engine.reports import Privacy, export_profiles
    from engine.tree.storage import load_tree

    options = {"meter": meter, "dates": dates, "decimal": decimal, "holidays": holidays}
    _deliver(
        lambda path, progress: export_profiles(
            load_tree(tree),
            customers,
            path,
            Dataset.open(dataset) if dataset else None,
            weather=weather or (),
            year=year,
            first_date=first_date.date() if first_date else None,
            last_date=last_date.date() if last_date else None,
            warmer=warmer,
            same_pattern=same_pattern,
            compute=Compute(open_backend(backend, master), scratch=scratch),
            energy=energy,
            each=each,
            mapping=Mapping.from_dict({**options, "encoding": encoding}),
            privacy=Privacy(floor, max_share),
            progress=progress,
        ),
        out,
        [customers, *(weather or ())],
        as_json,
    )


def _deliver(
    write: Callable[[Path, Progress], "WrittenFile"],
    out: Path | None,
    inputs: list[Path],
    as_json: bool,
) -> None:
    """Rows are printed only once all are known, so that a failure prints none."""
    if as_json and not out:
        raise InputError("--json needs --out, since the rows would take its place.")
    if out:
        refuse_to_replace(out, *inputs)
    with TemporaryDirectory(prefix="loadtree-") as scratch:
        with asking_by_flags("timezone"), progress_bar() as progress:
            result = write(out or Path(scratch, "rows.csv"), progress)
        if out:
            print_result(result, as_json)
            return
        with for_any_reader(), result.path.open("rb") as rows:
            shutil.copyfileobj(rows, sys.stdout.buffer)
        print_notes(result)

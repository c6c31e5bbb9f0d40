"""`loadtree export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from engine.cli.options import BackendOption, MasterOption, ScratchOption
from engine.cli.output import JsonFlag, print_json, progress_bar
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.reports import WrittenFile

TreeArgument = Annotated[Path, typer.Argument(metavar="TREE.json", help="A tree from `fit`.")]
FloorOption = Annotated[
    int, typer.Option(metavar="N", help="Fold groups of fewer meters.", show_default=False)
]
ShareOption = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="Cap on one meter’s share of a group’s energy: 0.5 with the dataset; 1 for none.",
    ),
]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def export(
    tree: TreeArgument,
    out: Annotated[Path, _option("FILE", "Ends in .html .pdf .xlsx .csv .sql .json .svg or .png.")],
    dataset: Annotated[str | None, _option("DATASET", "Adds bands, peaks and a summary.")] = None,
    compare: Annotated[str | None, _option("DATASET", "Show how this one differs.")] = None,
    title: Annotated[str, _option("TEXT", "The report's title.")] = "Load segments",
    dialect: Annotated[str, _option("standard|sqlite|spark", "Of the SQL.")] = "standard",
    date_column: Annotated[
        str | None, _option("COLUMN", "SQL takes weekday, month and season from it.")
    ] = None,
    holidays: Annotated[str | None, _option("COUNTRY", "And holiday, with this.")] = None,
    chart: Annotated[str, _option("NAME", "What an SVG or PNG shows.")] = "tree",
    table: Annotated[str, _option("curves|coefficients|months", "What a CSV holds.")] = "curves",
    floor: FloorOption = 1,
    max_share: ShareOption = None,
    backend: BackendOption = "local",
    master: MasterOption = None,
    scratch: ScratchOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a report, a tree's profiles or its rules to a file."""
    from engine.backends import open_backend
    from engine.dataset import Dataset
    from engine.growth import Compute
    from engine.reports import Privacy, export_tree
    from engine.tree.storage import load_tree

    refuse_to_replace(out, tree)
    with progress_bar() as progress:
        result = export_tree(
            load_tree(tree),
            out,
            Dataset.open(dataset) if dataset else None,
            privacy=Privacy(floor, max_share),
            title=title,
            other=Dataset.open(compare) if compare else None,
            dialect=cast(Any, dialect),
            date_column=date_column,
            holidays=holidays,
            chart=chart,
            table=table,
            compute=Compute(open_backend(backend, master), scratch=scratch),
            progress=progress,
        )
    print_result(result, as_json)


def refuse_to_replace(out: Path, *inputs: Path) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is also an input. Choose another name for --out.")


def print_notes(result: "WrittenFile") -> None:
    for note in result.notes:
        print(note, file=sys.stderr)
    if result.summary:
        print(result.summary.sentence, file=sys.stderr)


def print_result(result: "WrittenFile", as_json: bool) -> None:
    if as_json:
        names = ("total_kwh", "peak_kw", "peak_at") if result.summary else ()
        figures = {name: getattr(result.summary, name) for name in names}
        facts = {"customer_data": result.customer_data, "notes": result.notes}
        print_json({"path": str(result.path), **facts, **figures})
    else:
        print_notes(result)
        print(f"Wrote {result.path}{', which is customer data' * result.customer_data}.")

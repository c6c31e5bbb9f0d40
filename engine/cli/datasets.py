"""`loadtree import`, `loadtree curves` and `loadtree tidy`."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.cli.options import (
    BackendOption,
    MasterOption,
    ScratchOption,
    Texts,
    asking_by_flags,
    uncertainties,
)
from engine.cli.output import JsonFlag, for_any_reader, print_json, progress_bar
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.ingest import Summary

COLUMNS, TIME, READINGS, ATTRIBUTES = "Columns", "Time", "Readings", "Attributes"
UNSURE = "Uncertain attributes"
# The engine is not imported for the help, which must come at once.
FLOWS = "import, export, net, ignored"
ROLES = f"time, meter, label, unit, quality, version, zone, attribute, {FLOWS}"


def _option(metavar: str, text: str, panel: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _flag(text: str, panel: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


Str = str | None
Flag = bool | None


def import_files(
    context: typer.Context,
    out: Annotated[str, typer.Option(metavar="DATASET", help="A new folder for the dataset.")],
    files: Annotated[
        Texts, typer.Argument(metavar="FILE...", help="Files or folders; s3:// too.")
    ] = None,
    add_to: Annotated[
        Str, typer.Option(metavar="DATASET", help="Write its next version, with these files.")
    ] = None,
    meter: Annotated[Str, _option("COLUMN", "The meters' ids.", COLUMNS)] = None,
    time: Annotated[Texts, _option("COLUMN", "The stamp, or its parts.", COLUMNS)] = None,
    value: Annotated[Texts, _option("COLUMN", "The readings.", COLUMNS)] = None,
    role: Annotated[Texts, _option("COLUMN=ROLE", f"One of {ROLES}.", COLUMNS)] = None,
    label: Annotated[Texts, _option("COLUMN:LABEL=FLOW", f"One of {FLOWS}.", COLUMNS)] = None,
    weight: Annotated[Str, _option("COLUMN", "Each curve's weight.", COLUMNS)] = None,
    layout: Annotated[
        Str, _option("readings|days|meters|table", "What a row or a column is.", COLUMNS)
    ] = None,
    meter_per_file: Annotated[Flag, _flag("Each file without ids is a meter.", COLUMNS)] = None,
    holds: Annotated[
        Texts, _option("FILE=KIND", "It holds readings, attributes or nothing.", COLUMNS)
    ] = None,
    timezone: Annotated[Str, _option("ZONE", "Where the meters are.", TIME)] = None,
    source_timezone: Annotated[Str, _option("ZONE", "The stamps' zone, if other.", TIME)] = None,
    stamps: Annotated[Str, _option("start|end", "What a stamp marks.", TIME)] = None,
    dates: Annotated[Str, _option("dmy|mdy|ymd", "How to read 03/04/05.", TIME)] = None,
    step: Annotated[int | None, _option("MINUTES", "The length of a slot.", TIME)] = None,
    period: Annotated[Str, _option("day|week", "The length of a curve.", TIME)] = None,
    unit: Annotated[Str, _option("W|kW|MW|Wh|kWh|MWh", "Or such as '10000 kW'.", READINGS)] = None,
    decimal: Annotated[Str, _option("point|comma", "The decimal mark.", READINGS)] = None,
    channel: Annotated[Str, _option("import|export|net", "The direction.", READINGS)] = None,
    imports: Annotated[Texts, _option("LABEL", "A channel that is imported.", READINGS)] = None,
    cumulative: Annotated[Flag, _flag("Values are of a register.", READINGS)] = None,
    drop_estimated: Annotated[Flag, _flag("Leave out estimated readings.", READINGS)] = None,
    copies: Annotated[
        Str, _option("last|first|both", "The file that counts where two differ.", READINGS)
    ] = None,
    keep_implausible: Annotated[Flag, _flag("Keep error codes and spikes.", READINGS)] = None,
    encoding: Annotated[Str, _option("NAME", "Of text that is not UTF-8.", READINGS)] = None,
    leave_out: Annotated[Texts, _option("METER", "A meter to leave out.", READINGS)] = None,
    attributes: Annotated[Texts, _option("FILE", "A table by meter or date.", ATTRIBUTES)] = None,
    holidays: Annotated[Str, _option("COUNTRY", "Add its public holidays.", ATTRIBUTES)] = None,
    kind: Annotated[
        Texts, _option("NAME=KIND", "numeric, category, ordered or cyclic.", ATTRIBUTES)
    ] = None,
    order: Annotated[Texts, _option("NAME=A,B,C", "The order of its levels.", ATTRIBUTES)] = None,
    gaussian: Annotated[Texts, _option("NAME:SPREAD", "Deviation, or its column.", UNSURE)] = None,
    uniform: Annotated[Texts, _option("NAME:SPREAD", "Half-width, or its column.", UNSURE)] = None,
    samples: Annotated[Texts, _option("NAME", "Cells such as 1.2|1.4|1.1.", UNSURE)] = None,
    probabilities: Annotated[Texts, _option("NAME", "Cells such as a:0.7|b:0.3.", UNSURE)] = None,
    samples_by: Annotated[Str, _option("COLUMN", "Rows of one key are samples.", UNSURE)] = None,
    personal: Annotated[
        Flag, typer.Option("--personal/--not-personal", help="Whether meters are people's homes.")
    ] = None,
    mapping: Annotated[
        Str, typer.Option(metavar="FILE", help="Options as JSON, or a dataset to take them from.")
    ] = None,
    backend: BackendOption = "local",
    master: MasterOption = None,
    scratch: ScratchOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn meter files into a dataset of load curves, or a plain table into one without."""
    from engine.backends import open_backend
    from engine.dataset import Dataset
    from engine.ingest import REJECTED_FILE, Mapping, add_to_dataset, choices_of, import_dataset

    if not (files or add_to):
        raise InputError("Name the files to import.")
    base = Dataset.open(add_to) if add_to else None
    saved = Mapping.from_dict(_saved_mapping(mapping)) if mapping else None
    options = (saved or (choices_of(base) if base else Mapping())).to_dict()
    left_out = options["leave_out"] if base else []
    options |= {
        name: given
        for name, given in context.params.items()
        if name in options and name != "holds" and given not in (None, ())
    }
    options["leave_out"] = list(dict.fromkeys([*left_out, *options["leave_out"]]))
    # A saved role would go before these options, which must go before the saved mapping.
    for column in (meter, *(time or ()), *(value or ())):
        options["roles"].pop(column, None)
    options["roles"] |= dict(_cut("--role", "COLUMN=ROLE", text) for text in role or ())
    for text in label or ():
        named, flow = _cut("--label", "COLUMN:LABEL=FLOW", text)
        column, _, cell = named.partition(":")
        options["labels"].setdefault(column, {})[cell] = flow
    options["kinds"] |= _pairs("--kind", kind)
    options["orders"] |= {name: text.split(",") for name, text in _pairs("--order", order).items()}
    options["uncertain"] |= {
        **{name: asdict(way) for name, way in uncertainties(gaussian, uniform).items()},
        **{name: {"kind": "samples"} for name in samples or ()},
        **{name: {"kind": "probabilities"} for name in probabilities or ()},
    }
    for file, _, held in (text.rpartition("=") for text in holds or ()):
        own = {"scope": {"files": [file]}, "options": {"holds": held}}
        options |= {"by_file": [*options["by_file"], own]} if file else {"holds": held}
    chosen = Mapping.from_dict(options)
    with asking_by_flags(), progress_bar(next_steps=["fit", "report"]) as progress:
        make = partial(add_to_dataset, base) if base else import_dataset
        runner = open_backend(backend, master)
        dataset = make(files or (), out, chosen, attributes or (), progress, runner, scratch)
    summary: Summary = dataset.origin["summary"]
    if as_json:
        print_json({**summary, "mapping": dataset.origin["mapping"]})
    else:
        print("\n".join(_describe(summary, out)))
    if cause := dataset.origin.get("rebuilt"):
        print(f"All curves were made again, since {cause}.", file=sys.stderr)
    if warning := dataset.origin.get("warning"):
        print(warning, file=sys.stderr)
    if summary["rejected_rows"]:
        print(
            f"Rows that were not used as they stand are in {out}/{REJECTED_FILE}.", file=sys.stderr
        )


def curves(dataset: Annotated[str, typer.Argument(metavar="DATASET")]) -> None:
    """Print a dataset's curves as CSV, in kW."""
    from engine.dataset import Dataset
    from engine.ingest.printing import curves_csv

    # On a terminal the lines themselves show that it works, and a bar would garble them.
    with for_any_reader(), nullcontext() if sys.stdout.isatty() else progress_bar():
        sys.stdout.writelines(curves_csv(Dataset.open(dataset)))


def tidy(folder: Annotated[str, typer.Argument(metavar="FOLDER")]) -> None:
    """On S3, delete the shared files that no dataset in the folder uses any more."""
    from engine.dataset import store
    from engine.formatting import count_of

    n_files, n_bytes = store.tidy(folder)
    print(f"Deleted {count_of(n_files, 'file')}, {n_bytes / 1e6:,.1f} MB.")


def _saved_mapping(location: str) -> Any:
    from engine.dataset import Dataset, files

    if files.is_remote(location) or Path(location).is_dir():
        return Dataset.open(location).origin.get("mapping")
    try:
        saved = json.loads(Path(location).read_bytes())
    except ValueError as error:
        raise InputError(f"{location} is not a mapping in JSON: {error}") from error
    # What `--json` prints holds a mapping too.
    return saved.get("mapping", saved) if isinstance(saved, dict) else saved


def _pairs(option: str, texts: Texts) -> dict[str, str]:
    if any("=" not in text for text in texts or ()):
        raise InputError(f"{option} takes an attribute's name, then =, then its setting.")
    return dict(text.split("=", 1) for text in texts or ())


def _cut(option: str, form: str, text: str) -> tuple[str, str]:
    if not all(sign in text for sign in ":=" if sign in form):
        raise InputError(f"{option} takes {form}, not {text!r}.")
    return text.rpartition("=")[::2]


def _describe(summary: "Summary", out: str) -> list[str]:
    from engine.dataset.schema import MINUTES_A_DAY
    from engine.ingest.outcome import describe_size

    lines = [
        f"Wrote {out}. Meters: {summary['meters']:,}. Curves: {summary['curves']:,} of "
        f"{summary['points']} points, {summary['incomplete_curves']:,} with gaps."
    ]
    if not summary["points"]:
        lines = [f"Wrote {out}, a plain table without curves. Rows: {summary['curves']:,}."]
    for outcome in summary["outcomes"]:
        if outcome["readings"]:
            figures = f"{outcome['readings']:>14,} readings {outcome['energy_kwh']:>20,.3f} kWh"
            lines.append(f"  {outcome['label']:<15}{figures}")
            lines += [
                f"    {row['file']}, line {row['line']}: {row['reason']}"
                for row in outcome["examples"][:1]
            ]
    if summary["estimated_readings"]:
        lines.append(f"Estimated readings: {summary['estimated_readings']:,}.")
    for join in summary["joins"]:
        lines.append(f"{join['file']} is joined on {' and '.join(join['on'])}.")
        if join["unmatched_curves"]:
            lines.append(
                f"  It lacks {join['unmatched_curves']:,} curves, "
                f"such as {'; '.join(join['examples'])}."
            )
    for flag in summary["flags"]:
        meters = flag["meters"]
        more = f" and {len(meters) - 5:,} more" if len(meters) > 5 else ""
        lines.append(f"{flag['label']}: {', '.join(meters[:5])}{more}.")
    if days := summary["curves"] * summary["points"] * summary["step_minutes"] / MINUTES_A_DAY:
        kwh_a_day = summary["energy_kwh"] / days
        lines.append(describe_size(summary["meters"], summary["step_minutes"], kwh_a_day))
    return lines + summary["notes"]

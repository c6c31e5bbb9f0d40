"""`loadtree fit`."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from engine.cli.options import BackendOption, MasterOption, ScratchOption, by_column, uncertainties
from engine.cli.output import JsonFlag, print_json, progress_bar
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.dataset import Dataset
    from engine.growth import Fit
    from engine.tree import TreeSettings

Names = list[str] | None


def _many(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} May be repeated.")


def _day(name: str, help: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


def fit(
    dataset: Annotated[str, typer.Argument(help="A folder from `import` or `generate`.")],
    out: Annotated[Path, typer.Option(metavar="TREE.json", help="Where to save the tree.")],
    as_json: JsonFlag = False,
    leaves: Annotated[int | None, typer.Option(help="By default, validation chooses.")] = None,
    depth: Annotated[int | None, typer.Option(help="The most splits on one path.")] = None,
    scale: Annotated[
        str | None,
        typer.Option(metavar="meter|day|none", help="What to divide curves by; none explains kW."),
    ] = None,
    min_meters: Annotated[int | None, typer.Option(help="The fewest meters in a segment.")] = None,
    folds: Annotated[int, typer.Option(help="Validation folds; 0 turns it off.")] = 5,
    question: Annotated[
        str, typer.Option(metavar="days|customers", help="Find kinds of day, or of customer.")
    ] = "days",
    use: Annotated[Names, _many("COLUMN", "Split only on these attributes.")] = None,
    ignore: Annotated[Names, _many("COLUMN", "Never split on this attribute.")] = None,
    target: Annotated[
        str,
        typer.Option(
            metavar="COLUMN", help="Predict a class: a column, energy, peak or 'peak time'."
        ),
    ] = "",
    criterion: Annotated[
        str, typer.Option(metavar="entropy|gain_ratio|gini", help="For a class tree.")
    ] = "entropy",
    multiway: Annotated[
        bool, typer.Option("--multiway", help="A branch for each level or band.")
    ] = False,
    bands: Annotated[Names, _many("COLUMN:EDGES", "Cut a number, as in area:0,50,100.")] = None,
    gaussian: Annotated[Names, _many("COLUMN:SPREAD", "An uncertain number's deviation.")] = None,
    uniform: Annotated[Names, _many("COLUMN:SPREAD", "An uncertain number's half-width.")] = None,
    approach: Annotated[
        str, typer.Option(metavar="distribution|average", help="For uncertain attributes.")
    ] = "distribution",
    first_date: Annotated[datetime | None, _day("--from", "The first date to use.")] = None,
    last_date: Annotated[datetime | None, _day("--to", "The last date to use.")] = None,
    where: Annotated[Names, _many("COLUMN=LEVEL", "Use only rows with this level.")] = None,
    only_meter: Annotated[Names, _many("ID", "Use only these meters.")] = None,
    skip_meter: Annotated[Names, _many("ID", "Leave this meter out.")] = None,
    weights: Annotated[bool, typer.Option(help="Use the dataset's survey weights.")] = True,
    near_empty_steer: Annotated[
        bool, typer.Option("--near-empty-steer", help="Let near-empty meters steer splits.")
    ] = False,
    bins: Annotated[int, typer.Option(help="Bins for each numeric attribute.")] = 64,
    seed: Annotated[int, typer.Option(help="Deals meters into folds.")] = 0,
    customer_data: Annotated[
        bool, typer.Option("--customer-data", help="Let the file hold ids and thin time slots.")
    ] = False,
    backend: BackendOption = "local",
    master: MasterOption = None,
    memory: Annotated[str | None, typer.Option(metavar="256MB", help="By default 1GB.")] = None,
    schedule: Annotated[
        str, typer.Option(metavar="hybrid|read|write|vertical", help="How to keep to --memory.")
    ] = "hybrid",
    scratch: ScratchOption = None,
) -> None:
    """Fit a tree to a dataset."""
    from engine.analysis.privacy.model_files import Withheld
    from engine.backends import open_backend
    from engine.dataset import Dataset
    from engine.dataset.bands import bands_from_text
    from engine.growth import Compute, check_settings, fit_tree
    from engine.growth.compute import parse_memory
    from engine.tree import RowFilter, TreeSettings
    from engine.tree.storage import save_tree

    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write {out}: --out must name a file in an existing folder.")
    data = Dataset.open(dataset)
    settings = TreeSettings(
        leaves=leaves,
        depth=depth,
        scale=cast(Any, scale),
        min_meters=min_meters,
        folds=folds,
        question=cast(Any, question),
        use=tuple(use or ()),
        ignore=tuple(ignore or ()),
        rows=RowFilter(
            first_date.date() if first_date else None,
            last_date.date() if last_date else None,
            _levels_by_attribute(where or []),
            tuple(only_meter or ()),
            tuple(skip_meter or ()),
        ),
        use_weights=weights,
        near_empty_steer=near_empty_steer,
        bins=bins,
        seed=seed,
        bands={name: bands_from_text(name, text) for name, text in by_column(bands)},
        multiway=multiway,
        uncertain=uncertainties(gaussian, uniform),
        approach=cast(Any, approach),
        target=target,
        criterion=cast(Any, criterion),
    )
    check_settings(data.schema, settings)
    if not customer_data:
        settings = _without_ids(settings, data)
    compute = Compute(
        open_backend(backend, master), parse_memory(memory), cast(Any, schedule), scratch
    )
    with progress_bar() as progress:
        result = fit_tree(data.schema, data.shards, settings, compute, progress)
    if not customer_data:
        withheld = Withheld.find(result, data.schema, data.shards, compute)
        result = replace(result, tree=withheld.from_tree(result.tree))
    save_tree(result.tree, out)
    if as_json:
        print_json(_report(result))
    else:
        _print_segments(result)


def _without_ids(settings: "TreeSettings", data: "Dataset") -> "TreeSettings":
    """Before the fit, so that no work is lost: refuse ids that were named, and ignore the rest."""
    from engine.analysis.privacy.identifiers import id_attributes, refuse_ids

    ids = id_attributes(data.schema, data.n_meters)
    refuse_ids([settings.target, *(set(settings.use) - set(settings.ignore))], ids)
    offered = [each.name for each in data.schema.attributes if not each.left_out]
    ignored = dict.fromkeys([*settings.ignore, *filter(ids.__contains__, offered)])
    return replace(settings, ignore=tuple(ignored))


def _levels_by_attribute(conditions: list[str]) -> dict[str, tuple[str, ...]]:
    levels: dict[str, tuple[str, ...]] = {}
    for condition in conditions:
        name, equals, level = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=LEVEL, not {condition!r}.")
        levels[name] = (*levels.get(name, ()), level)
    return levels


def _report(result: "Fit") -> dict[str, Any]:
    from engine.tree.rules import rule
    from engine.tree.storage import curve_to_list

    tree = result.tree
    return {
        "explained": tree.explained,
        "explained_heldout": tree.explained_heldout,
        "accuracy_heldout": tree.accuracy_heldout,
        "held_out": tree.validation.held_out if tree.validation else None,
        "scale": tree.settings.scale,
        "min_meters": tree.settings.min_meters,
        "passes": result.usage.passes,
        "bytes_read": result.usage.bytes_read,
        "schedule": result.schedule,
        "near_empty_meters": result.near_empty_meters,
        "segments": [
            {
                "id": leaf.id,
                "rule": rule(tree, leaf.id),
                "curves": leaf.curves,
                "meters": leaf.meters,
                "energy_kwh": leaf.energy_kwh,
                "mean_kw": curve_to_list(leaf.mean_kw),
                "classes": dict(zip(tree.settings.classes, leaf.mean.tolist(), strict=False)),
            }
            for leaf in tree.leaves
        ],
    }


def _print_segments(result: "Fit") -> None:
    from engine.tree.rules import headline, rule

    tree = result.tree
    print(f"{headline(tree)}\n\n{'Segment':>7} {'Curves':>11} {'Meters':>9}  Rule")
    for leaf in tree.leaves:
        classes = tree.settings.classes
        mostly = f": {leaf.mean.max():.0%} {classes[leaf.mean.argmax()]}" if classes else ""
        print(f"{leaf.id:>7} {leaf.curves:>11,} {leaf.meters:>9,}  {rule(tree, leaf.id)}{mostly}")
    if result.near_empty_meters and not tree.settings.near_empty_steer:
        count = result.n_near_empty
        print(f"\nNear-empty meters that had no say in the splits: {count:,}. --json lists them.")

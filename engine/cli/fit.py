"""`loadtree fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from engine.cli.options import (
    BackendOption,
    MasterOption,
    ScratchOption,
    Texts,
    by_column,
    uncertainties,
    with_settings_as_options,
)
from engine.cli.output import JsonFlag, print_json, progress_bar
from engine.errors import InputError
from engine.settings import TreeSettings

if TYPE_CHECKING:
    from engine.dataset import Dataset
    from engine.growth import Fit


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


@with_settings_as_options
def fit(
    dataset: Annotated[str, typer.Argument(help="A folder from `import` or `generate`.")],
    out: Annotated[Path, typer.Option(metavar="TREE.json", help="Where to save the tree.")],
    as_json: JsonFlag = False,
    *,
    settings: TreeSettings,
    where: Annotated[Texts, _many("COLUMN=LEVEL", "Use only rows with this level.")] = None,
    bands: Annotated[Texts, _many("COLUMN:EDGES", "Cut a number, as in area:0,50,100.")] = None,
    gaussian: Annotated[Texts, _many("COLUMN:SPREAD", "An uncertain number's deviation.")] = None,
    uniform: Annotated[Texts, _many("COLUMN:SPREAD", "An uncertain number's half-width.")] = None,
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
    from engine.tree.storage import save_tree

    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write {out}: --out must name a file in an existing folder.")
    data = Dataset.open(dataset)
    by_attribute = {
        "levels": _levels_by_attribute(where or []),
        "bands": {name: bands_from_text(name, text) for name, text in by_column(bands)},
        "uncertain": uncertainties(gaussian, uniform),
    }
    settings = settings.changed(by_attribute)
    check_settings(data.schema, settings)
    if not customer_data:
        settings = _without_ids(settings, data)
    compute = Compute(
        open_backend(backend, master), parse_memory(memory), cast(Any, schedule), scratch
    )
    with progress_bar(next_steps=["report"]) as progress:
        result = fit_tree(data.schema, data.shards, settings, compute, progress)
        if not customer_data:
            withheld = Withheld.find(result, data.schema, data.shards, compute)
            result = replace(result, tree=withheld.from_tree(result.tree))
    save_tree(result.tree, out)
    if as_json:
        print_json(_report(result))
    else:
        _print_segments(result)


def _without_ids(settings: TreeSettings, data: "Dataset") -> TreeSettings:
    """Refuse ids that were named and ignore the rest. Doing so before the fit loses no work."""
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
    from engine.dataset.documents import to_plain
    from engine.tree.rules import rule
    from engine.tree.scores import headline_score

    tree = result.tree
    return {
        "score": to_plain(headline_score(tree)),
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
        "note": tree.root.note,
        "segments": [
            {
                "id": leaf.id,
                "number": tree.numbers[leaf.id],
                "rule": rule(tree, leaf.id),
                "note": leaf.note,
                "curves": leaf.curves,
                "meters": leaf.meters,
                "energy_kwh": leaf.energy_kwh,
                "mean_kw": to_plain(leaf.mean_kw),
                "classes": dict(zip(tree.settings.classes, leaf.mean.tolist(), strict=False)),
            }
            for leaf in tree.leaves
        ],
    }


def _print_segments(result: "Fit") -> None:
    from engine.analysis.classification import class_base
    from engine.tree.rules import headline, rule

    tree = result.tree
    print(f"{headline(tree)}\n\n{'Segment':>7} {'Id':>4} {'Curves':>11} {'Meters':>9}  Rule")
    for leaf in tree.leaves:
        classes = tree.settings.classes
        mostly = f": {leaf.mean.max():.0%} {classes[leaf.mean.argmax()]}" if classes else ""
        if classes and (base := class_base(tree, leaf)):
            mostly += f", {base}"
        figures = f"{tree.numbers[leaf.id]:>7} {leaf.id:>4} {leaf.curves:>11,} {leaf.meters:>9,}"
        print(f"{figures}  {rule(tree, leaf.id)}{mostly}")
    for leaf in tree.leaves:
        if leaf.note:
            print(f"\nSegment {tree.numbers[leaf.id]}. {leaf.note}")
    if tree.root.children and tree.root.note:
        print(f"\n{tree.root.note}")
    if result.near_empty_meters and not tree.settings.near_empty_steer:
        count = result.n_near_empty
        print(f"\nNear-empty meters that had no say in the splits: {count:,}. --json lists them.")

"""A command for each analysis, such as `loadtree metrics TREE.json DATASET`."""

import json
import shutil
import sys
from dataclasses import Field, fields
from inspect import Parameter, signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from engine.cli.export import TreeArgument
from engine.cli.options import BackendOption, MasterOption, ScratchOption
from engine.cli.output import JsonFlag, for_any_reader, print_json, progress_bar
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.reports.analyses.base import Analysis
    from engine.reports.analyses.study import Study


def analyses() -> None:
    """List the analyses of a tree. Each is a command: loadtree NAME TREE.json DATASET."""
    from engine.reports.analyses import ANALYSES

    for name, kind in ANALYSES.items():
        print(f"{name:12}{kind.__doc__}")


class WithAnalyses(TyperGroup):
    """Looks among the analyses only for a name that it lacks, since they are slow to import."""

    def get_command(self, context: Any, name: str) -> Any:
        if command := super().get_command(context, name):
            return command
        from engine.reports.analyses import ANALYSES

        return _command_for(ANALYSES[name]) if name in ANALYSES else None


class WithLists(TyperCommand):
    """After the arguments, `--meters 1=5 2=9` stands for `--meters 1=5 --meters 2=9`."""

    def parse_args(self, context: Any, args: list[str]) -> Any:
        lists = {name for each in self.params if each.multiple for name in each.opts}
        needed = sum(each.required for each in self.params)
        spelled, option = list[str](), ""
        if any(word.startswith("-") for word in args[:needed]):
            lists = set()
        for word in args:
            if word.startswith("--"):
                option = word
            elif option in lists and spelled[-1] != option:
                spelled.append(option)
            spelled.append(word)
        return super().parse_args(context, spelled)


def _option_for(field: Field[Any]) -> Parameter:
    from rich.markup import escape

    kinds: dict[type, Any] = {tuple: list[str] | None, bool: bool}
    kind, flag = kinds.get(type(field.default), str | None), "--" + field.name.replace("_", "-")
    metavar = "FILE" if "read" in field.metadata else None
    shown = typer.Option(flag, help=escape(field.metadata.get("help", "")), metavar=metavar)
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, shown]
    )


def _print_meters(study: "Study", analysis: "Analysis[Any]") -> None:
    """Through a file, so that a refusal prints nothing."""
    from engine.reports.exporting import DEFAULT_PRIVACY, export_analysis

    with TemporaryDirectory() as folder:
        made = export_analysis(study, analysis, Path(folder, "meters.csv"), DEFAULT_PRIVACY)
        with for_any_reader(), made.path.open("rb") as rows:
            shutil.copyfileobj(rows, sys.stdout.buffer)


def _command_for(kind: "type[Analysis[Any]]") -> Any:
    def command(
        tree: TreeArgument,
        own_dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The tree’s own.")],
        unit: Annotated[str, typer.Option(metavar="shape|kw", hidden=not kind.has_units)] = "shape",
        each: Annotated[
            bool, typer.Option("--each", help="CSV, a row a meter.", hidden=not kind.lists_meters())
        ] = False,
        out: Annotated[
            Path | None, typer.Option(help="Also write a report, as .html or .pdf.")
        ] = None,
        backend: BackendOption = "local",
        master: MasterOption = None,
        scratch: ScratchOption = None,
        as_json: JsonFlag = False,
        **given: Any,
    ) -> None:
        from engine.analysis.own_dataset import is_own_dataset
        from engine.backends import open_backend
        from engine.dataset import Dataset
        from engine.growth.compute import Compute, Runner
        from engine.reports.analyses.study import Display, Study
        from engine.reports.exporting import DEFAULT_PRIVACY, export_analysis
        from engine.reports.writers.terminal import print_blocks
        from engine.settings import check_choice
        from engine.tree.storage import load_tree

        if each and as_json:
            raise InputError("Give --each or --json, not both.")
        check_choice("unit", unit, ("shape", "kw"))
        analysis = kind.parse(
            {
                field.name: field.metadata.get("read", lambda text: text)(given[field.name])
                for field in fields(kind)
                if given[field.name]
            }
        )
        model, data = load_tree(tree) if tree else None, Dataset.open(own_dataset)
        compute = Compute(open_backend(backend, master), scratch=scratch)
        with progress_bar() as progress, Runner(compute, progress) as runner:
            if model and not is_own_dataset(model, data, runner):
                raise InputError(f"{own_dataset} does not hold the rows that {tree} was fitted to.")
            study = (
                Study(tree=model, dataset=data, runner=runner, display=Display(unit))
                if model
                else Study.without_tree(data, runner)
            )
            analysis = analysis.completed(study)
            analysis.check(study)
            if out:
                export_analysis(study, analysis, out, DEFAULT_PRIVACY)
            if each or (kind.prints_meters and not as_json):
                _print_meters(study, analysis)
                return
            result = study.result(analysis)
            blocks = () if as_json else analysis.blocks(result, study)
        if as_json:
            print_json(json.loads(analysis.to_json(result)))
        print_blocks(blocks)

    # Each of the analysis's parameters becomes an option, whose text the analysis parses itself.
    options = list(map(_option_for, fields(kind)))
    *common, _ = signature(command).parameters.values()
    if not kind.needs_tree:
        options.insert(0, common.pop(0).replace(default=None))
    command.__signature__ = signature(command).replace(parameters=[*common, *options])  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command(kind.name, cls=WithLists, help=kind.__doc__)(command)
    return typer.main.get_command(app)

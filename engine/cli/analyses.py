"""A command for each analysis, such as `loadtree metrics TREE.json DATASET`."""

import json
from dataclasses import fields
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from engine.cli.export import TreeArgument
from engine.cli.options import BackendOption, MasterOption, ScratchOption
from engine.cli.output import JsonFlag, print_json, progress_bar
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.reports.analyses.base import Analysis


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


def _command_for(kind: "type[Analysis[Any]]") -> Any:
    def command(
        tree: TreeArgument,
        own_dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The tree’s own.")],
        unit: Annotated[str, typer.Option(metavar="shape|kw", hidden=not kind.has_units)] = "shape",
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
        from engine.reports.analyses.base import Display, Study
        from engine.reports.writers.terminal import print_blocks
        from engine.settings import check_choice
        from engine.tree.storage import load_tree

        check_choice("unit", unit, ("shape", "kw"))
        analysis = kind.parse({name: value for name, value in given.items() if value})
        model, data = load_tree(tree), Dataset.open(own_dataset)
        compute = Compute(open_backend(backend, master), scratch=scratch)
        with progress_bar() as progress, Runner(compute, progress) as runner:
            if not is_own_dataset(model, data, runner):
                raise InputError(f"{own_dataset} does not hold the rows that {tree} was fitted to.")
            study = Study(tree=model, dataset=data, runner=runner, display=Display(unit))
            analysis = analysis.completed(study)
            analysis.check(study)
            result = study.result(analysis)
            blocks = () if as_json else analysis.blocks(result, study)
        if as_json:
            print_json(json.loads(analysis.to_json(result)))
        print_blocks(blocks)

    # Each of the analysis's parameters becomes an option, whose text the analysis parses itself.
    options = [
        Parameter(
            field.name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=list[str] | None if isinstance(field.default, tuple) else str | None,
        )
        for field in fields(kind)
    ]
    *common, _ = signature(command).parameters.values()
    command.__signature__ = signature(command).replace(parameters=[*common, *options])  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command(kind.name, help=kind.__doc__)(command)
    return typer.main.get_command(app)

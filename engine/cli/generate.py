"""`loadtree generate` and `loadtree sample`."""

from pathlib import Path
from typing import Annotated

import typer

from engine.cli.options import BackendOption, MasterOption
from engine.cli.output import progress_bar


def generate(
    out: Annotated[str, typer.Option(metavar="DATASET", help="A new folder for the dataset.")],
    curves: Annotated[int, typer.Option(help="How many curves.")] = 100_000,
    points: Annotated[int, typer.Option(help="Points a curve.")] = 144,
    numeric: Annotated[int, typer.Option(help="Numeric attributes.")] = 10,
    categorical: Annotated[int, typer.Option(help="Categorical attributes.")] = 10,
    levels: Annotated[int, typer.Option(help="Levels of each category.")] = 50,
    depth: Annotated[int, typer.Option(help="Depth of the planted tree.")] = 4,
    seed: int = 0,
    backend: BackendOption = "local",
    master: MasterOption = None,
) -> None:
    """Write random curves that follow a planted tree."""
    from engine.backends import open_backend
    from engine.growth import Compute
    from engine.simulate import planted

    plant = planted.Plant.random(points, numeric, categorical, levels, depth, seed)
    with progress_bar() as progress:
        planted.generate(out, curves, plant, Compute(open_backend(backend, master)), progress)
    print(f"Wrote {curves:,} curves to {out}, and their tree to {out}/{planted.PLANTED_TREE}.")


def sample(
    folder: Annotated[Path, typer.Argument(help="A new folder for the files.")],
    homes: Annotated[int, typer.Option(min=1, max=1000, help="How many homes.")] = 120,
) -> None:
    """Write a year of simulated homes as CSV files, to try an import on."""
    from engine.simulate.sample_files import write_sample_files

    with progress_bar():
        written = write_sample_files(folder, homes)
    print(*written, sep="\n")

"""A tiny study at the worker's start, so that nobody's first job waits for the compiler."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from engine.analysis.metrics import load_metrics
from engine.analysis.overview import make_overview
from engine.analysis.profiles import profile_tree
from engine.analysis.segmented import TreeData
from engine.dataset import Dataset
from engine.errors import Cancelled
from engine.growth import fit_tree
from engine.growth.compute import Compute, Runner
from engine.ingest import Mapping, import_dataset
from engine.progress import Progress
from engine.simulate.households import simulate_households
from engine.simulate.sample_files import write_sample_files
from engine.tree import TreeSettings

HOMES = 20
DAYS = 14


def warm_up(stopping: Event) -> None:
    def progress(stage: str, done: float) -> None:
        if stopping.is_set():
            raise Cancelled

    with suppress(Cancelled), TemporaryDirectory() as name:
        folder = Path(name)
        # The demo's kernels come first, since a newcomer tries it before an import.
        study(simulate_households(folder / "demo", n_homes=HOMES, n_days=DAYS), progress)
        readings, *_ = write_sample_files(folder / "files", HOMES, DAYS)
        import_dataset([str(readings)], str(folder / "imported"), Mapping(), (), progress)


def study(data: Dataset, progress: Progress) -> None:
    make_overview(data.schema, data.shards, progress)
    tree = fit_tree(data.schema, data.shards, TreeSettings(leaves=4), Compute(), progress).tree
    with Runner(Compute(), progress) as runner:
        profile_tree(tree, data.shards, runner)
        load_metrics(TreeData(tree, data.schema, data.shards), runner)

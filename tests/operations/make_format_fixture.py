"""Store a small installation that every later version must open.

    python -m tests.operations.make_format_fixture format-2

The backup holds a database, two versions of a dataset of simulated readings, a tree and a published
copy. An ensemble lies beside it. Once a format has been released, its folder must never be made
again: add another.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from engine import Boosting, CurveTree
from tests.browser.server import environment
from tests.operations.inside import inside

FORMATS = Path(__file__).parent / "formats"
# Two stumps give these curves exactly.
ENSEMBLE_ROWS = np.tile([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], (10, 1))
ENSEMBLE_CURVES = ENSEMBLE_ROWS @ [[4.0, 2.0], [0.0, 1.0]]


def main(name):
    folder = FORMATS / name
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, inside(environment(Path(scratch, "home"))) as do:
        do("migrate")
        do("start_import", do("upload_readings", 10, 14))
        do("run_jobs")
        do("start_fit", "Simulated days", 3, 2)
        do("run_jobs")
        do("publish_first_tree")
        # A report embeds Plotly and fonts, which would be most of the fixture.
        for report in (*Path(scratch).rglob("report.html"), *Path(scratch).rglob("report.pdf")):
            report.write_bytes(b"")
        do("add_24_kwh", "2024-01-15")
        (folder / "backup.tar.gz").unlink(missing_ok=True)
        do("backup", folder / "backup.tar.gz")
        (folder / "trees.json").write_text(json.dumps(do("trees")) + "\n")
    ensemble = Boosting(CurveTree(max_depth=1), n_trees=2, learning_rate=1.0)
    ensemble.fit(ENSEMBLE_ROWS, ENSEMBLE_CURVES).save(folder / "ensemble.json")


if __name__ == "__main__":
    main(sys.argv[1])

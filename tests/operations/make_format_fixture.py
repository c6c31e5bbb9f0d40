"""Store a small installation that every later version must open.

    python -m tests.operations.make_format_fixture format-1

The backup holds a database, a dataset of simulated readings and a tree. Once a format has been
released, its folder must never be made again: add another.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.browser.server import environment
from tests.operations.inside import inside

FORMATS = Path(__file__).parent / "formats"


def main(name):
    folder = FORMATS / name
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, inside(environment(Path(scratch, "home"))) as do:
        do("migrate")
        do("start_import", do("upload_readings", 10, 14))
        do("run_jobs")
        do("start_fit", "Simulated days", 3, 2)
        do("run_jobs")
        (folder / "backup.tar.gz").unlink(missing_ok=True)
        do("backup", folder / "backup.tar.gz")
        (folder / "trees.json").write_text(json.dumps(do("trees")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])

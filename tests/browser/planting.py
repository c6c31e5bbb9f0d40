"""Put ready-made datasets into a running server, and have its worker grow trees on them."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from engine.tree.storage import settings_from_dict, settings_to_dict


def plant(server, wanted):
    """From `{name: (dataset folder, settings)}` to the paths of the first user's new trees."""
    asked = {
        name: [str(folder), settings_to_dict(settings)]
        for name, (folder, settings) in wanted.items()
    }
    done = subprocess.run(
        [sys.executable, "-m", __name__, json.dumps(asked)],
        env={**server.environment, "DJANGO_SETTINGS_MODULE": "webapp.settings"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _plant_here(asked):
    import django

    django.setup()
    from django.conf import settings as site

    from engine.dataset import Dataset
    from webapp.accounts.models import User
    from webapp.datasets.models import DATASET_FOLDER
    from webapp.datasets.work import record_dataset
    from webapp.jobs.models import Job
    from webapp.trees.models import StoredTree
    from webapp.trees.work import submit_fit

    owner, datasets, paths = User.objects.earliest("pk"), {}, {}
    for name, (folder, settings) in asked.items():
        if folder not in datasets:
            maker = Job(owner=owner)
            copy = shutil.copytree(folder, site.HOME / maker.output_location / DATASET_FOLDER)
            datasets[folder] = record_dataset(maker, Dataset.open(copy), Path(folder).name)
        job = submit_fit(owner, datasets[folder], settings_from_dict(settings), name)
        while job.state in Job.ACTIVE:
            time.sleep(0.05)
            job.refresh_from_db()
        assert not job.error, job.error
        paths[name] = StoredTree.objects.filter(name=name).latest("created").get_absolute_url()
    return paths


if __name__ == "__main__":
    print(json.dumps(_plant_here(json.loads(sys.argv[1]))))

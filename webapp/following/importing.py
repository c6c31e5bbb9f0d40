"""The import of a followed folder's new files, which no person watches."""

import json

from engine.analysis.overview import Overview
from engine.errors import InputError
from webapp.datasets.models import OVERVIEW_FILE, StoredDataset
from webapp.datasets.tariffs import carry_tariff_windows
from webapp.datasets.work import ImportFiles, find_source
from webapp.following.models import AutomaticVersion
from webapp.jobs.tasks import Attempt, Publish
from webapp.places.pointers import Fingerprints, fingerprints

OVERTAKEN = "Another version was made meanwhile. The new files will be added to that one."
CHANGED = "A file changed while it was read. It will be added once it is whole."


class ImportNewFiles(ImportFiles):
    """As an import by hand, but it makes no version that has less than the one before."""

    kind = "new-files"

    # The files as they were when they counted as whole.
    expected: Fingerprints

    def run(self, attempt: Attempt) -> Publish:
        upload = find_source(attempt.job)
        base = StoredDataset.objects.get(uploads=upload.pk)
        record = super().run(attempt)
        if fingerprints(upload.owner, upload.files_folder, self.recipe.files) != self.expected:
            raise InputError(CHANGED)
        made = json.loads((attempt.output / OVERVIEW_FILE).read_text())
        if lost := what_is_lost(base.overview, made):
            raise InputError(
                f"The next version would lose {lost}, as happens when a file is replaced or "
                "removed. Put the file back or, if that is meant, import by hand."
            )

        def publish() -> StoredDataset:
            dataset = record()
            assert isinstance(dataset, StoredDataset)
            if dataset.version != base.version + 1:
                raise InputError(OVERTAKEN)
            AutomaticVersion.objects.create(dataset=dataset)
            carry_tariff_windows(dataset)
            return dataset

        return publish


def what_is_lost(before: Overview, after: Overview) -> str:
    """In words, the first thing that a version has less of. Empty if there is none."""
    now = _curves_by_date(after)
    if dates := [day for day, count in _curves_by_date(before).items() if now.get(day, 0) < count]:
        return f"curves of {dates[0]}" + f" to {dates[-1]}" * (len(dates) > 1)
    if before["groupings"] and after["groupings"]:
        had, has = (each["groupings"][0]["groups"][0]["curves"] for each in (before, after))
        if has < had:
            return "curves"
    for name, old in before["distributions"].items():
        new = after["distributions"].get(name)
        if not new or new["total"] - new["missing"] < old["total"] - old["missing"]:
            return f"values of {name!r}"
    return ""


def _curves_by_date(overview: Overview) -> dict[str, int]:
    if not (coverage := overview["coverage"]):
        return {}
    columns = coverage["dates"], coverage["whole"], coverage["with_gaps"]
    return {day: whole + with_gaps for day, whole, with_gaps in zip(*columns, strict=True)}

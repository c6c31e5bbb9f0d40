import pytest

from engine.dataset.bands import parse_bands
from engine.reports.document import Table
from engine.settings import Uncertainty
from tests.engine.plain_tables import write_survey
from tests.webapp.helpers import blocks, edit, grow, simulate
from tests.webapp.test_insights import PAGES, text
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.jobs.models import Job

AREA = "floor area (m²)"
BANDS = {AREA: parse_bands(AREA, [0, 80, 120, 500])}
SPREAD = {AREA: Uncertainty("gaussian", 15.0)}


@pytest.fixture
def survey(owner, home):
    def survey(seed=0):
        job = Job(owner=owner)
        table = write_survey(home / job.output_location / DATASET_FOLDER, seed=seed)
        return record_dataset(job, table, "Survey")

    return survey


@pytest.mark.parametrize(
    "asked",
    [
        {"target": "energy"},
        {"target": "heating", "uncertain": SPREAD, "use": (AREA,), "question": "customers"},
        {"multiway": True, "bands": BANDS, "use": (AREA,), "leaves": 4},
        {"uncertain": SPREAD, "use": (AREA, "weekday")},
    ],
    ids=["classes", "uncertain classes", "multiway bands", "uncertain curves"],
)
def test_every_page_opens(client, owner, dataset, work, home, asked):
    tree = grow(owner, dataset, work, folds=2, **asked)
    assert tree.n_segments > 1
    shown = {path: text(client, tree, path) for path in PAGES}
    assert ("What each class is taken for" in shown["validation/"]) == ("target" in asked)
    assert ("Fit both ways" in shown["validation/"]) == ("uncertain" in asked)
    assert ("mean values" in shown["segments/"]) == ("uncertain" in asked)
    other = simulate(owner, home, seed=1)
    assert "Curve moved by" in text(client, tree, f"compare/datasets/?dataset={other.pk}")


def test_a_plain_table_says_which_pages_need_curves_or_dates(client, owner, work, survey):
    tree = grow(owner, survey(), work, target="heating")
    shown = {path: text(client, tree, path) for path in PAGES}
    for path in ("segments/metrics/", "meters/", "compare/"):
        assert "This table has no load curves" in shown[path]
    assert "These rows have no dates" in shown["calendar/"]
    assert "4 chains" in shown["segments/"]
    assert "Grow the ensembles" not in shown["validation/"] + shown["drivers/"]
    assert not any("<i>storage" in page for page in shown.values())
    moved = text(client, tree, f"compare/datasets/?dataset={survey(1).pk}")
    assert "Accuracy on the other data" in moved


def test_ensembles_can_be_cancelled_and_outlast_an_edit(client, owner, dataset, work):
    tree = grow(owner, dataset, work, folds=2)
    url, asked = tree.get_absolute_url() + "analyse/", {"analysis": "ensembles", "parameters": "{}"}
    assert "Grow the ensembles" in text(client, tree, "validation/")
    assert client.post(url, asked | {"analysis": "fit"}).status_code == 404
    client.post(url, asked)
    client.post(url, {"cancel": Job.objects.get(kind="analysis").pk})
    work()
    assert "It was cancelled" in text(client, tree, "validation/")

    client.post(url, asked)
    work()
    *_, scores, used = blocks(client.get(Job.objects.latest("created").result_url), Table)
    assert [sum(column.values) for column in used.columns[1:]] == pytest.approx([1, 1, 1])
    assert scores.columns[1].values[0] == pytest.approx(tree.explained_heldout)
    edit(owner, tree, tree.fitted.order[-1], action="collapse")
    edited = text(client, tree, "validation/")
    assert "no held-out score of its own to compare" in edited
    assert "Against the tree" not in edited

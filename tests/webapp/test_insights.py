import pytest

from engine.formatting import Unit, percent
from engine.reports.document import Column, Table
from engine.tree import RowFilter, TreeSettings
from tests.webapp import helpers
from tests.webapp.helpers import blocks, edit, simulate
from webapp.datasets.tariffs import tariff_windows
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit

METER = "home-0001"
TABS = ["segments/", "segments/metrics/", "calendar/", "drivers/", "validation/", "compare/"]
CUSTOMER_DATA = ["meters/", f"meter/?id={METER}"]
PAGES = [*TABS, "compare/datasets/", *CUSTOMER_DATA]


@pytest.fixture
def grow(owner, dataset, work):
    def grow(**settings):
        submit_fit(owner, dataset, TreeSettings(**{"leaves": 3, **settings}))
        work()
        return StoredTree.objects.latest("created")

    return grow


def get(client, tree, path):
    return client.get(tree.get_absolute_url() + path)


def text(client, tree, path):
    response = get(client, tree, path)
    assert response.status_code == 200
    return response.content.decode()


def test_every_page_opens_for_one_meter_and_one_segment_but_not_for_a_stranger(
    client, grow, stranger
):
    tree = grow(leaves=1, rows=RowFilter(meters=(METER,)))
    shown = {path: text(client, tree, path) for path in PAGES}
    assert "No drivers yet" in shown["drivers/"]
    assert "No splits to test" in shown["validation/"]
    assert "group has no meters" in shown["compare/"]
    assert "has one meter" in shown["meters/"]
    assert "No such meter" in text(client, tree, "meter/?id=home-0002")
    client.force_login(stranger)
    assert {get(client, tree, path).status_code for path in PAGES} == {404}


def test_only_those_with_the_permission_see_meters(client, owner, home, work):
    tree = helpers.grow(owner, simulate(owner, home), work)
    assert METER in text(client, tree, "meters/")
    assert "/meters/" in text(client, tree, "segments/")
    owner.user_permissions.clear()
    assert {get(client, tree, path).status_code for path in CUSTOMER_DATA} == {403}
    for path in TABS:
        assert "home-0" not in text(client, tree, path)
    assert "/meters/" not in text(client, tree, "segments/")


def test_an_edited_trees_score_is_labelled_as_flattered(client, grow):
    tree = grow()
    assert "Held out" in text(client, tree, "validation/")
    edit(tree.owner, tree, tree.fitted.order[-1], action="collapse")
    edited = text(client, tree, "validation/")
    assert "Explained, flattered by the choice of splits" in edited
    assert "Held out" not in edited


def test_a_segment_that_the_slider_took_away_is_no_dead_end(client, grow):
    tree = grow()
    assert "no such segment" in text(client, tree, "meters/?node=4&size=2")
    assert "Mean curves" in text(
        client, tree, "compare/?size=2&node=4&attribute=occupants&threshold=2"
    )


def test_bad_parameters_are_named(client, grow):
    tree = grow()
    for query, cause in {
        "attribute=occupants&threshold=nan": "threshold: Input should be a finite number",
        "attribute=colour": "not an attribute that groups",
        "attribute=tariff&first=free": "has no level",
    }.items():
        assert cause in text(client, tree, f"compare/?{query}")


def test_the_unit_stays_from_tab_to_tab(client, grow):
    assert all(
        "unit=kw" in url
        for url in get(client, grow(), "drivers/?unit=kw").context["study"].tabs().values()
    )


def test_a_damaged_result_is_worked_out_again(client, grow):
    tree = grow()
    before = {path: blocks(get(client, tree, path), Table) for path in TABS}
    files = [*tree.folder.glob("cache/*.json"), tree.dataset.folder / "overview.json"]
    assert len(files) > 5
    for content in ("", '{"other": 1}'):
        for path in files:
            path.write_text(content)
        assert {path: blocks(get(client, tree, path), Table) for path in TABS} == before
        assert client.get(tree.dataset.get_absolute_url()).status_code == 200
        assert all(len(path.read_text()) > 20 for path in files)


def test_tariff_windows_are_checked_and_saved_for_the_dataset(client, grow, dataset):
    url = grow().get_absolute_url() + "tariffs/"
    window = {"name": "<b>Cheap", "start": "22:30", "end": "25:00", "days": "weekends"}
    form = {"form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 1}
    form |= {f"form-0-{name}": value for name, value in window.items()}
    assert b"Enter a valid time" in client.post(url, form).content
    assert [window.name for window in tariff_windows(dataset)] == ["Night", "Peak"]
    page = client.post(url, form | {"form-0-end": "06:00"}, follow=True)
    assert [window.hours for window in tariff_windows(dataset)] == ["22:30-06:00, Sat-Sun"]
    assert b"&lt;b&gt;Cheap" in page.content
    client.post(url, form | {"form-0-DELETE": "on"})
    assert tariff_windows(dataset) == ()


def test_a_tiny_figure_is_not_shown_as_zero():
    cells = Column.measured("Energy", [2e7, 300, 0, 1e-9], Unit("GWh", 1e6)).cells
    assert [cell.text for cell in cells] == ["20.0", "<0.001", "0.000", "0.000"]
    assert [percent(share, 1) for share in (0.0001, 1e-9, 0.001)] == ["<0.1%", "0.0%", "0.1%"]

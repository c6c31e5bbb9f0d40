import pytest

from engine.formatting import Unit
from engine.tree import RowFilter, TreeSettings
from webapp.datasets import access
from webapp.insights import pages, views
from webapp.insights.models import Tariff, tariff_windows
from webapp.insights.tables import measured
from webapp.jobs.models import Job
from webapp.site.filters import percent
from webapp.trees.edits import apply_edit
from webapp.trees.models import StoredTree
from webapp.trees.viewing import TreeView
from webapp.trees.work import submit_fit

METER = "home-0001"
TABS = ["segments/", "segments/metrics/", "calendar/", "drivers/", "validation/", "compare/"]
CUSTOMER_DATA = ["segments/0/", f"meter/?id={METER}"]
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
    assert "has one meter" in shown["segments/0/"]
    assert get(client, tree, "meter/?id=home-0002").status_code == 404
    client.force_login(stranger)
    assert {get(client, tree, path).status_code for path in PAGES} == {404}


def test_one_function_decides_who_sees_meters(client, grow, monkeypatch):
    tree = grow()
    assert METER in text(client, tree, "segments/0/")
    for module in (access, pages):
        monkeypatch.setattr(module, "may_see_customer_data", lambda user, dataset: False)
    assert {get(client, tree, path).status_code for path in CUSTOMER_DATA} == {403}
    for path in TABS:
        assert "home-0" not in text(client, tree, path)
    assert f"{tree.pk}/segments/1/" not in text(client, tree, "segments/?size=2")


def test_an_edited_tree_shows_no_held_out_score(client, grow):
    tree = grow()
    assert "Held out" in text(client, tree, "validation/")
    view = TreeView.of(tree)
    apply_edit(view, view.tree.order[-1], {"action": "collapse"})
    edited = text(client, tree, "validation/")
    assert "An edited tree has no held-out score" in edited
    assert "Held out" not in edited


def test_a_segment_that_the_slider_took_away_leads_back_to_the_segments(client, grow):
    tree = grow()
    assert "/segments/?" in get(client, tree, "segments/4/?size=2").url
    assert "Mean curves" in text(
        client, tree, "compare/?size=2&node=4&attribute=occupants&threshold=2"
    )


def test_resampling_runs_as_a_job_and_serves_smaller_sizes(client, grow, work, monkeypatch):
    tree = grow()
    monkeypatch.setattr(views, "QUICK_WORK", 0)
    assert "Test the splits" in text(client, tree, "validation/")
    client.post(tree.get_absolute_url() + "validation/")
    work()
    assert len(client.get(Job.objects.get(kind="stability").result_url).context["splits"]) == 2
    assert len(get(client, tree, "validation/?size=2").context["splits"]) == 1


def test_tariff_windows_are_checked_and_saved_for_the_dataset(client, grow, dataset):
    url = grow().get_absolute_url() + "segments/metrics/"
    window = {"name": "<b>Cheap", "start": "22:30", "end": "25:00", "days": "weekends"}
    form = {"form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 1}
    form |= {f"form-0-{name}": value for name, value in window.items()}
    assert b"Enter a valid time" in client.post(url, form).content
    assert not Tariff.objects.exists()
    page = client.post(url, form | {"form-0-end": "06:00"}, follow=True)
    assert [window.hours for window in tariff_windows(dataset)] == ["22:30-06:00, Sat-Sun"]
    assert b"&lt;b&gt;Cheap" in page.content
    client.post(url, form | {"form-0-DELETE": "on"})
    assert tariff_windows(dataset) == ()


def test_a_tiny_figure_is_not_shown_as_zero():
    cells = measured("Energy", "", [2e7, 300, 0, 1e-9], Unit("GWh", 1e6)).cells
    assert [cell.text for cell in cells] == ["20.0", "<0.001", "0.000", "0.000"]
    assert [percent(share, 1) for share in (0.0001, 1e-9, 0.001)] == ["<0.1%", "0.0%", "0.1%"]

"""Ways to get one home's load by subtracting groups, tried with all that a reader can fetch.

Each test also shows that its subtraction works on the analyst's own, unprotected figures.
"""

import json
import re
from dataclasses import replace
from itertools import combinations
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest

from engine.dataset import Attribute, DatasetWriter, Schema, Shard
from engine.dataset.calendar import calendar_attributes
from engine.simulate.households import simulate_households
from engine.tree import RowFilter
from engine.tree.routing import Router
from engine.tree.storage import tree_from_dict
from tests.engine.gappy_homes import EXPOSED, LONE, LONE_KW, N_DAYS, write_homes
from tests.webapp.helpers import api_of, browser_of, draft, edit, grow, post_json, publish, set_site
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER, StoredDataset
from webapp.datasets.work import record_dataset
from webapp.jobs.models import Job
from webapp.trees.models import StoredTree
from webapp.trees.tree_view import TreeView

DAYS = 7


def joined(shards):
    curves, dates = (
        np.concatenate([getattr(each, name) for each in shards]) for name in ("curves", "dates")
    )
    meters = pa.array(
        [meter for each in shards for meter in each.meters.to_pylist()]
    ).dictionary_encode()
    table = pa.concat_tables([each.attributes for each in shards]).combine_chunks()
    return Shard(len(curves), table, curves, meters, dates)


@pytest.fixture
def make_homes(owner, home, tmp_path):
    """Personal datasets of homes without gaps, each with an address and in one of two streets."""

    def make(n_homes=30, without=(), vacant=(), days=DAYS, user=owner, **fields):
        source = tmp_path / uuid4().hex
        homes = simulate_households(source, n_homes=n_homes, n_days=2 * DAYS)
        rows = joined([shard.load() for shard in homes.shards])
        number = np.array([int(meter[-4:]) - 1 for meter in rows.meters.to_pylist()])
        curves = np.nan_to_num(rows.curves) * np.where(np.isin(number, vacant), 0, 1)[:, None]
        added = {"address": number.astype(str), "street": np.where(number < 5, "Lane", "Road")}
        table = rows.attributes
        for name, values in added.items():
            table = table.append_column(name, pa.array(values))
        rows = replace(rows, attributes=table, curves=curves, energy_kwh=curves.sum(axis=1) / 2)
        rows = rows.select(
            np.flatnonzero(~np.isin(number, without) & (rows.dates < rows.dates.min() + days))
        )
        attributes = (
            Attribute(
                "address",
                "category",
                tuple(np.unique(added["address"]).tolist()),
                "meter",
                left_out="An id.",
            ),
            Attribute("street", "category", ("Lane", "Road"), "meter"),
        )
        job = Job(owner=user)
        with DatasetWriter(home / job.output_location / DATASET_FOLDER) as writer:
            writer.add(rows)
            schema = replace(
                homes.schema, attributes=homes.schema.attributes + attributes, personal=True
            )
            return record_dataset(
                job, writer.publish(replace(schema, simulated=False)), "Homes", **fields
            )

    return make


def fetch_everything(user):
    """The text of every dataset, tree and copy that the user can get, and the copies' trees."""
    browser, api = browser_of(user), api_of(user)
    texts, trees = [browser.get(path).text for path in ("/", "/datasets/", "/trees/")], []
    for thing in [
        *StoredDataset.objects.exclude(owner=user),
        *StoredTree.objects.exclude(owner=user),
    ]:
        kind = "datasets" if isinstance(thing, StoredDataset) else "trees"
        assert browser.get(thing.get_absolute_url()).status_code == 404
        assert api.get(f"/api/v1/{kind}/{thing.pk}").status_code == 404
    for copy in api.get("/api/v1/copies").json()["items"]:
        url = f"/copies/{copy['id']}/"
        for tab in (
            "",
            "segments/?unit=kw",
            "segments/metrics/",
            "profiles/",
            "calendar/",
            "drivers/",
            "validation/",
        ):
            texts.append(browser.get(url + tab).text)
        files = {name: browser.get(f"{url}files/{name}").getvalue() for name in copy["files"]}
        texts += [files["profiles.csv"].decode(), files["tree.json"].decode()]
        texts.append(files["report.html"].decode().partition("</main>")[0])
        trees.append(tree_from_dict(json.loads(files["tree.json"])))
    return "\n".join(texts), trees


def meters_of(dataset):
    rows = dataset.data.shards[0].load()
    return rows, rows.meter_starts()[:-1]


def homes_revealed(trees, dataset):
    """How many homes' summed curves are a multiple of one group, or of one group less another."""
    rows, starts = meters_of(dataset)
    homes = np.add.reduceat(rows.curves.astype(float), starts)
    sums = [node.mean_kw * node.curves for tree in trees for node in tree.unpruned.walk()]
    found = np.array([*sums, *(one - other for one, other in combinations(sums, 2))])
    homes, found = (each[np.abs(each).sum(axis=1) > 1e-6] for each in (homes, found))
    homes, found = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (homes, found))
    return int((np.abs(homes @ found.T).max(axis=1, initial=0) > 1 - 1e-9).sum()) if trees else 0


def homes_isolated(trees, dataset):
    """How many homes remain alone of any sum and difference of the groups, however many."""
    rows, starts = meters_of(dataset)
    groups = [
        np.isin(starts, members)
        for tree in trees
        for _, members in Router(tree.attributes, rows).rows_by_node(tree.nodes)
    ]
    groups = np.array(groups, float)
    return int((np.diag(np.linalg.pinv(groups) @ groups) > 1 - 1e-6).sum())


def test_a_toy_tree_cannot_be_compared_on_a_shared_dataset(
    make_homes, stranger, share, work, customer_data
):
    homes, toy = make_homes(), make_homes(12, user=stranger)
    share(homes, stranger, Role.EDITOR)
    tree, visitor = grow(stranger, toy, work, use=("address",), leaves=1), browser_of(stranger)

    def sum_of(n_addresses):
        split = {"attribute": "address", "missing_child": 1, "default_child": 1}
        groups = [[str(number) for number in range(n_addresses)], []]
        assert "query" in edit(stranger, tree, 0, action="split", split=split | {"groups": groups})
        page = visitor.get(f"{tree.get_absolute_url()}compare/datasets/?dataset={homes.pk}&unit=kw")
        if page.status_code == 200:
            return n_addresses * np.array(
                page.context["parts"][-1].block.panels[0].parts[0].figure["data"][1]["y"]
            )
        for path, body in {
            "exports": {"format": "html", "compare": homes.pk},
            "analyses/drift": {"parameters": {"dataset": str(homes.pk)}},
        }.items():
            assert post_json(api_of(stranger), f"trees/{tree.pk}/{path}", **body).status_code == 404
        rows = api_of(stranger).post(f"/api/v1/trees/{tree.pk}/segments", {"dataset": homes.pk})
        assert page.status_code == rows.status_code == 404
        return None

    assert sum_of(5) is sum_of(6) is None
    assert fetch_everything(stranger)[1] == []

    # With the permission, the same person is an analyst, and the subtraction works.
    stranger.user_permissions.add(customer_data)
    sixth = meters_of(homes)[0].curves[5 * DAYS : 6 * DAYS].mean(axis=0)
    assert np.corrcoef(sum_of(6) - sum_of(5), sixth)[0, 1] > 0.999


def test_nothing_gives_the_largest_homes_energy(client, owner, make_homes, stranger, share, work):
    homes = make_homes()
    share(homes, stranger, Role.EDITOR)
    tree = grow(owner, homes, work)
    publish(owner, tree, work, stranger)
    rows, starts = meters_of(homes)
    kwh = np.add.reduceat(np.abs(rows.curves).sum(axis=1, dtype=float), starts) / 2

    def holds(text, value):
        numbers = np.array(re.findall(r"\d+\.\d{5,}", text), float)
        return np.isclose(numbers, value, rtol=1e-6).any()

    text, [copy] = fetch_everything(stranger)
    assert holds(text, copy.root.energy_kwh)
    assert not holds(text, kwh.max())
    assert not holds(text, kwh.max() / kwh.sum())
    assert "largest_share" not in text + client.get(homes.get_absolute_url()).text


@pytest.mark.parametrize("days", [DAYS, DAYS + 1], ids=["the same days", "and a day more"])
def test_a_version_that_leaves_out_one_meter_cannot_be_published_too(
    client, owner, make_homes, stranger, share, work, days
):
    first = make_homes()
    share(first, stranger)
    second = make_homes(without=[7], days=days, series=first.series, version=2)
    trees = [grow(owner, each, work, question="customers") for each in (first, second)]
    assert days > DAYS or homes_revealed([tree.fitted for tree in trees], first) == 1

    copy = publish(owner, trees[0], work, stranger)
    assert "by fewer than 5 meters" in draft(owner, trees[1], work).error
    assert homes_revealed(fetch_everything(stranger)[1], first) == 0
    # Readers may have kept the first, so neither withdrawing it nor deleting its version helps.
    client.post(f"{copy.get_absolute_url()}withdraw/")
    first.delete()
    assert "“Homes tree” (published on" in draft(owner, trees[1], work).error

    third = make_homes(without=range(7, 12), days=days, series=first.series, version=3)
    assert not draft(owner, grow(owner, third, work, leaves=1), work).error


def test_a_version_with_more_days_is_published_whole(owner, make_homes, stranger, work):
    first = make_homes()
    for homes in (first, first, make_homes(days=2 * DAYS, series=first.series, version=2)):
        copy = publish(owner, grow(owner, homes, work, use=("heating", "weekday")), work, stranger)
        assert (copy.notes, copy.n_segments) == ([], 3)


def test_kinds_of_customer_as_shapes_and_as_kw_isolate_no_home(
    owner, make_homes, stranger, share, work
):
    homes = make_homes(300)
    share(homes, stranger, Role.EDITOR)
    assert post_json(api_of(stranger), f"datasets/{homes.pk}/trees").status_code == 404
    trees = [
        grow(owner, homes, work, question="customers", scale=scale, leaves=30)
        for scale in ("meter", "none")
    ]
    assert homes_isolated([tree.fitted for tree in trees], homes) > 0

    copies = [publish(owner, tree, work, stranger) for tree in trees]
    assert "when compared with an earlier copy" in copies[1].notes[0]
    assert copies[1].n_segments > 5
    _, published = fetch_everything(stranger)
    assert (len(published), homes_isolated(published, homes), homes_revealed(published, homes)) == (
        2,
        0,
        0,
    )


def test_a_files_totals_do_not_give_a_hidden_slot(owner, home, stranger, work):
    job = Job(owner=owner)
    homes = record_dataset(job, write_homes(home / job.output_location / DATASET_FOLDER), "Homes")
    tree = grow(owner, homes, work, question="customers", use=("heating",))
    publish(owner, tree, work, stranger)
    export = post_json(api_of(owner), f"trees/{tree.pk}/exports", format="json").json()
    exported = tree_from_dict(
        json.loads(api_of(owner).get(f"/api/v1/exports/{export['id']}/file").getvalue())
    )

    def lone_slot(shown):
        """The total less the slots on show, given how many meters reported each."""
        gas = min(shown.leaves, key=lambda leaf: leaf.mean_kw[-1])
        known = np.delete(gas.mean_kw, LONE) @ [24, 10, 24]
        return gas.energy_kwh / (6 * N_DAYS) - known

    text, [published] = fetch_everything(stranger)
    assert lone_slot(tree.fitted) == pytest.approx(LONE_KW)
    assert [lone_slot(published), lone_slot(exported)] == pytest.approx([0, 0], abs=1e-9)
    assert not re.search(EXPOSED, text)


@pytest.mark.parametrize("scale", ["none", "meter", "day"])
def test_four_vacant_meters_and_one_home_are_not_five(
    owner, make_homes, stranger, share, work, scale
):
    # Without a cap, only the floor stands in the way.
    set_site(max_meter_percent=None, min_meters=1)
    homes = make_homes(vacant=range(4))
    share(homes, stranger)
    tree = grow(
        owner,
        homes,
        work,
        scale=scale,
        use=("street",),
        min_meters=1,
        leaves=1,
        near_empty_steer=True,
    )
    split = {
        "attribute": "street",
        "groups": [["Lane"], ["Road"]],
        "missing_child": 1,
        "default_child": 1,
    }
    edit(owner, tree, 0, action="split", split=split)
    set_site(min_meters=5)
    assert homes_revealed([TreeView.of(tree).tree], homes) == 1

    copy = publish(owner, tree, work, stranger)
    assert "fewer than 5 meters that are not near-empty" in copy.notes[0]
    assert homes_revealed(fetch_everything(stranger)[1], homes) == 0


def bump(hour):
    return np.exp(-((np.arange(24) - hour) ** 2) / 8)


@pytest.fixture
def from_readings(owner, home):
    """A personal dataset of kW by home, day and hour, which starts on a Monday."""

    def make(kw, **of_homes):
        n_homes, n_days, _ = kw.shape
        dates = np.tile(np.datetime64("2024-01-08") + np.arange(n_days), n_homes)
        table, attributes = calendar_attributes(dates)
        for name, values in of_homes.items():
            table = table.append_column(name, pa.array(np.repeat(values, n_days)))
            levels = tuple(sorted(set(values))) if isinstance(values[0], str) else ()
            attributes += (Attribute(name, "category" if levels else "numeric", levels, "meter"),)
        meters = pa.array(np.arange(n_homes).repeat(n_days).astype(str)).dictionary_encode()
        curves = kw.reshape(-1, 24).astype(np.float32)
        energy = np.nansum(curves, axis=1, dtype=float)
        rows = Shard(len(curves), table, curves, meters, dates, energy_kwh=energy)
        job = Job(owner=owner)
        with DatasetWriter(home / job.output_location / DATASET_FOLDER) as writer:
            writer.add(rows.select(np.flatnonzero(~np.isnan(curves).all(axis=1))))
            schema = Schema(attributes, 24, 60, has_meters=True, has_dates=True)
            return record_dataset(job, writer.publish(schema), "Homes")

    return make


def test_kinds_of_day_do_not_add_up_to_a_kind_of_customer_and_one_home(
    from_readings, owner, stranger, work
):
    weekend = np.arange(28) % 7 >= 5
    # Home 30 is like the large ones on weekdays, and like the small ones at weekends.
    is_large = np.arange(60)[:, None] >= np.where(weekend, 31, 30)
    kw = 0.3 + np.where(weekend[:, None], 3 * bump(13), 3 * bump(7))
    kw = kw + 1.3 * is_large[..., None] * np.where(weekend[:, None], bump(2), bump(20))
    kw *= np.random.default_rng(0).uniform(0.95, 1.05, kw.shape)
    homes = from_readings(kw, area=50.0 + 2 * np.arange(60))
    days = publish(owner, grow(owner, homes, work, leaves=4), work, stranger)
    assert days.n_segments == 4
    customers = grow(owner, homes, work, leaves=2, question="customers")
    assert publish(owner, customers, work, stranger).n_segments == 1


def test_copies_may_not_differ_mostly_by_one_home(from_readings, owner, stranger, work):
    kw = np.random.default_rng(0).uniform(1, 2, (30, 7, 24))
    kw[29] *= 15
    homes = from_readings(kw)
    publish(owner, grow(owner, homes, work), work, stranger)

    def without(first):
        rows = RowFilter(excluded_meters=tuple(map(str, range(first, first + 5))))
        return draft(owner, grow(owner, homes, work, rows=rows), work).error

    assert "or mostly one" in without(25)
    assert not without(0)


def test_idle_homes_do_not_hide_the_one_that_is_awake(from_readings, owner, stranger, work):
    kw = (np.arange(24) >= 7) * np.random.default_rng(0).uniform(1, 2, (30, 7, 24))
    kw[0, :, 3] = 1.5
    publish(owner, grow(owner, from_readings(kw), work), work, stranger)
    (tree,) = fetch_everything(stranger)[1]
    assert np.flatnonzero(np.isnan(tree.root.mean_kw)).tolist() == [3]


def test_one_shop_open_on_a_wednesday_shows_in_no_peak_and_no_weekday(
    from_readings, owner, stranger, work
):
    is_shop = np.arange(60) >= 45
    kw = (0.3 + 2 * np.where(is_shop[:, None], bump(7), bump(19)))[:, None]
    kw = kw * np.random.default_rng(1).uniform(0.9, 1.1, (60, 7, 24))
    kw[~is_shop, 2] *= 1.4
    kw[46:, 2] = np.nan
    holders = [f"Holder {at}" if at % 3 == 0 else "Council" for at in range(60)]
    homes = from_readings(kw, kind=np.where(is_shop, "shop", "home").tolist(), holder=holders)
    tree = grow(owner, homes, work, leaves=2, question="customers")
    copy = publish(owner, tree, work, stranger)
    metrics = json.loads(next(copy.folder.rglob("metrics.json")).read_text())
    (of_homes,) = (row for row in metrics["segments"] if row["meters"] == 45)
    assert metrics["overall"]["load"]["peak_kw"] == pytest.approx(np.nansum(kw[:, 2, 19]))
    assert of_homes["load"] is None
    assert [row["slot_kwh"] for row in metrics["segments"]] == [None, None]
    assert "Holder" not in fetch_everything(stranger)[0]

from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from engine.tree import TreeSettings
from tests.webapp.test_datasets import asked, readings, send, start_import
from webapp.datasets.models import OVERVIEW_FILE, StoredDataset, Upload
from webapp.datasets.uploads import add_files, remove_file, reopen
from webapp.site.policy import stored_bytes
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit

HEADER = "meter,time,value"
HOMES = "meter,size,zone\nA,small,1\nB,large,2\nZ,medium,2"


@pytest.fixture
def first(owner, client, work):
    """Three meters in W, of which Z reads zero."""
    values = {"A": 1000, "B": 3000, "Z": 0}
    files = [(f"{meter}.csv", readings(HEADER, meter, value)) for meter, value in values.items()]
    url = send(client, *files, ("homes.csv", HOMES))["Location"]
    start_import(client, url, unit="W")
    work()
    return StoredDataset.objects.get()


@pytest.fixture
def post(client, work):
    """Asks for a change, and gives the newest dataset."""

    def post(dataset, path, **data):
        client.post(f"{dataset.get_absolute_url()}{path}/", data)
        work()
        return StoredDataset.objects.first()

    return post


@pytest.fixture
def add(client, work):
    """Adds files, and accepts the import page as it stands."""

    def add(dataset, *files):
        url = send(client, *files, to=f"{dataset.get_absolute_url()}files/")["Location"]
        start_import(client, url)
        work()
        return StoredDataset.objects.first()

    return add


def attribute(dataset, name):
    """The attribute, and the path of its page."""
    attributes = dataset.data.schema.attributes
    position = [found.name for found in attributes].index(name)
    return attributes[position], f"attributes/{position}"


def april():
    return "A.csv", readings(HEADER, value=500, day="2024-04-01")


def test_next_month_reuses_the_mapping_and_trees_keep_their_version(client, first, add, work):
    submit_fit(first.owner, first, TreeSettings(leaves=2, folds=0, min_meters=1))
    work()
    second = add(first, april())
    assert (second.version, second.change) == (2, "Added A.csv.")
    assert (first.data.energy_kwh, second.data.energy_kwh) == (96, 108)
    assert StoredTree.objects.get().dataset == first
    for page in ("/", "/datasets/"):
        assert list(client.get(page).context["datasets"]) == [second]
    assert first.get_absolute_url() in client.get(second.get_absolute_url()).text
    assert "Open the latest" in client.get(first.get_absolute_url()).text


def test_a_version_reads_only_what_is_new_and_shares_the_rest(first, add, post, monkeypatch):
    monkeypatch.setattr("webapp.datasets.work.import_dataset", None)
    monkeypatch.setattr("engine.dataset.compaction.PATCHED_SHARE", 100)
    version = first
    for change in (
        lambda base: add(base, april()),
        lambda base: add(base, ("cars.csv", "meter,cars\nA,1\nB,2")),
        lambda base: post(base, attribute(base, "cars")[1], kind="category"),
        lambda base: post(base, "leave-out", flag="all_zero"),
        lambda base: post(base, "bring-back"),
    ):
        earlier, version = version, change(version)
        assert version.version == earlier.version + 1
        assert Path(version.data.shards[0].location).samefile(first.data.shards[0].location)
        assert (version.files_folder / "B.csv").samefile(first.files_folder / "B.csv")
    StoredDataset.objects.exclude(pk=version.pk).delete()
    assert sum(source.load().energy_kwh.sum() for source in version.data.shards) == 108


def test_a_file_that_takes_anothers_name_is_read(client, first, work):
    upload = reopen(first)
    remove_file(upload, "homes.csv")
    (upload.folder / "homes.csv").unlink(missing_ok=True)
    add_files(upload, [SimpleUploadedFile("homes.csv", HOMES.replace("small", "tiny").encode())])
    start_import(client, upload.get_absolute_url(), step="30")
    work()
    assert "tiny" in first.versions()[0].data.schema.by_name["size"].levels


def test_next_months_weather_continues_its_table(first, add):
    second = add(first, ("temp.csv", "date,level\n2024-03-01,3"))
    third = add(second, april(), ("temp.csv", "date,level\n2024-04-01,13"))
    level = third.overview["distributions"]["level"]
    assert (level["edges"][0], level["edges"][-1], level["missing"]) == (3, 13, 0)


def test_a_file_of_the_same_name_is_the_same_meter_where_names_tell_meters(
    owner, client, work, add
):
    def unnamed(**options):
        return readings(**options).replace("meter,", "").replace("A,", "")

    url = send(client, ("north.csv", unnamed()), ("south.csv", unnamed(value=3)))["Location"]
    start_import(client, url, meter_per_file="yes")
    work()
    second = add(StoredDataset.objects.get(), ("north.csv", unnamed(day="2024-03-02")))
    assert (second.n_meters, second.n_curves) == (2, 3)


def test_flagged_meters_are_left_out_and_stay_so_until_brought_back(client, first, post, add):
    assert "Leave out 1 meter" in client.get(first.get_absolute_url()).text
    second = post(first, "leave-out", flag="all_zero")
    assert (second.n_meters, second.change) == (2, "Left out 1 meter.")
    third = add(second, ("more.csv", "meter,tariff\nA,flat\nB,night"))
    assert third.n_meters == 2
    assert attribute(third, "tariff")[0].levels == ("flat", "night")
    assert post(third, "bring-back").n_meters == 3


def test_kinds_and_orders_are_changed_and_kept(client, first, post, add):
    size = attribute(first, "size")[1]
    second = post(first, size, kind="ordered", order="small\r\nmedium\r\nlarge\r\n")
    third = post(second, attribute(second, "zone")[1], kind="category")
    assert (second.change, third.change) == ("Made size ordered.", "Made zone category.")
    fourth = add(third, april())
    assert attribute(fourth, "size")[0].levels == ("small", "medium", "large")
    assert attribute(fourth, "zone")[0].levels == ("1", "2")
    fifth = post(fourth, attribute(fourth, "zone")[1], kind="numeric")
    assert attribute(fifth, "zone")[0].kind == "numeric"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"kind": "numeric"}, "cannot be numeric"),
        ({"kind": "ordered", "order": "small\nlarge"}, "lacks the level"),
        ({"kind": "ordered", "order": "small\nmedium\nlarge\nhuge"}, "is not a level"),
        ({"kind": "category", "order": "small"}, "Nothing has changed"),
    ],
)
def test_a_kind_that_cannot_be_or_already_is_starts_no_job(client, first, sent, data, message):
    url = f"{first.get_absolute_url()}{attribute(first, 'size')[1]}/"
    assert message in client.post(url, data, follow=True).text
    assert not sent


def test_a_table_can_be_removed_with_the_kinds_chosen_for_it(client, first, post, work):
    second = post(first, attribute(first, "zone")[1], kind="category")
    url, again = (client.post(f"{second.get_absolute_url()}reopen/").url for _ in range(2))
    assert url == again
    client.post(f"{url}remove/", {"file": "homes.csv"})
    assert "zone: category" in client.get(url).text
    client.post(f"{url}remove/", {"kind": "zone"})
    start_import(client, url)
    work()
    assert StoredDataset.objects.first().change == "Removed homes.csv. Made zone automatic."
    assert (second.files_folder / "homes.csv").read_text() == HOMES


def test_deleting_a_version_warns_of_its_trees_and_spares_the_others(
    client, first, add, post, work, home
):
    submit_fit(first.owner, first, TreeSettings(leaves=2, folds=0, min_meters=1), "Old tree")
    work()
    second = add(first, april())
    assert (second.files_folder / "B.csv").samefile(first.files_folder / "B.csv")
    assert "deleted too: Old tree" in client.get(f"{first.get_absolute_url()}delete/").text
    post(first, "delete")
    assert not first.folder.exists()
    assert not StoredTree.objects.exists()

    third = post(second, "leave-out", flag="all_zero")
    assert (third.version, third.data.energy_kwh) == (3, 108)
    post(second, "reopen")
    assert post(third, "delete", all="on") is None
    assert not list(home.glob("*/*"))


def test_a_file_that_versions_share_counts_once_against_the_quota(first, add, home):
    add(first, april())
    sizes = {p.stat().st_ino: p.stat().st_size for p in home.glob("results/**/*") if p.is_file()}
    assert stored_bytes(first.owner) == pytest.approx(sum(sizes.values()), abs=10)


def test_a_change_to_an_old_version_says_where_it_came_from(first, add, post):
    add(first, april())
    third = post(first, "leave-out", flag="all_zero")
    assert (third.version, third.change) == (3, "From version 1. Left out 1 meter.")


def test_the_page_needs_no_shard(client, first):
    assert (first.folder / OVERVIEW_FILE).exists()
    for shard in first.folder.glob("dataset/*.arrow"):
        shard.unlink()
    (everything, *_) = client.get(first.get_absolute_url()).context["charts"]["groupings"]
    assert everything["groups"][0]["kw"] == pytest.approx([4 / 3] * 24, abs=1e-5)


def test_seeing_a_dataset_gives_no_changes(client, first, stranger, share, customer_data):
    client.post(f"{first.get_absolute_url()}reopen/")
    client.force_login(stranger)
    share(first, stranger)
    assert client.get(first.get_absolute_url()).status_code == 404
    stranger.user_permissions.add(customer_data)
    assert client.get(first.get_absolute_url()).status_code == 200
    names = ("leave-out", "bring-back", "add", "reopen", "delete")
    urls = [reverse(f"datasets:{name}", args=[first.pk]) for name in names]
    urls.append(f"{first.get_absolute_url()}attributes/0/")
    assert {client.post(url).status_code for url in urls} == {403}
    urls = [f"{Upload.objects.get().get_absolute_url()}{path}/" for path in ("files", "remove")]
    assert {client.post(url).status_code for url in urls} == {404}


@pytest.mark.parametrize(("unit", "kwh"), [("Wh", 144), ("kWh", 48_096)])
def test_a_file_a_thousand_times_larger_waits_for_its_unit(owner, client, work, add, unit, kwh):
    earlier = ("1.csv", readings()), ("2.csv", readings(day="2024-03-02"))
    start_import(client, send(client, *earlier)["Location"])
    work()
    first = StoredDataset.objects.get()
    assert add(first, ("3.csv", readings(value=2000, day="2024-03-03"))) == first
    url = Upload.objects.get().get_absolute_url()
    assert asked(client, url) == ["unit"]
    start_import(client, url, unit=unit)
    work()
    second = StoredDataset.objects.first()
    assert (second.version, second.data.energy_kwh) == (2, pytest.approx(kwh))
    assert ("Check the new files" in client.get(second.get_absolute_url()).text) == (unit == "kWh")

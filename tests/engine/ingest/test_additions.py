"""A version with more files or other choices: what it holds, what it costs, and what it refuses."""

import json
import multiprocessing
import os
import shutil
import signal
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from engine.dataset import Dataset, files, shard, sharing, store
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.ingest import (
    Mapping,
    NeedsFiles,
    OpenQuestion,
    add_to_dataset,
    choices_of,
    import_dataset,
)
from engine.ingest.kept.packing import pack, unpack
from engine.ingest.kinds import change_kinds
from engine.ingest.readings import spill
from engine.settings import TreeSettings
from tests.engine.ingest.samples import local_times, table
from tests.engine.ingest.test_in_parts import Executors
from tests.engine.ingest.versions import as_format_1, assert_alike, own_bytes, rows_of

METERS = [f"MAC{number:03}" for number in range(20)]
HOMES = table("meter,heating,floors", METERS, ["gas", "oil"] * 10, [1, 2, 3, 4] * 5)
PARIS = Mapping(timezone="Europe/Paris")
SMALL_TREE = TreeSettings(leaves=2, folds=0, min_meters=2)


def load(first, end, meters=METERS, value=None, header="meter,time,kWh", form="%Y-%m-%d %H:%M"):
    """These hours since 1 October 2024. The clocks go back in hour 626."""
    times = [f"{t:{form}}" for t in local_times("2024-10-01", end, "Europe/Paris")[first:]]
    value = value or (lambda meter, hour: (hour * 37 + meter * 11) % 101 / 50 + 0.1)
    values = [round(value(int(m[3:]), h), 3) for m in meters for h in range(first, end)]
    return table(header, [m for m in meters for _ in times], times * len(meters), values)


class Versions:
    """A dataset that grows, and one import of all that it has been given."""

    def __init__(self, folder, write):
        self.names, self.write = (folder / f"data{number}" for number in count()), write
        self.files, self.tables, self.latest = [], [], None

    def add(self, *contents, tables=(), backend=None, **options):
        paths, tables = [*map(self.write, contents)], [*map(self.write, tables)]
        mapping = replace(choices_of(self.latest) if self.latest else PARIS, **options)
        given = (paths, next(self.names), mapping, tables)
        if self.latest:
            self.latest = add_to_dataset(self.latest.location, *given, backend=backend)
        else:
            self.latest = import_dataset(*given, backend=backend)
        self.files, self.tables, self.mapping = self.files + paths, self.tables + tables, mapping
        return self.latest

    def whole(self):
        return import_dataset(self.files, next(self.names), self.mapping, self.tables)

    def check(self, rebuilt=False):
        assert ("rebuilt" in self.latest.origin) == rebuilt
        assert_alike(self.latest, self.whole())


@pytest.fixture
def versions(tmp_path, write):
    return Versions(tmp_path, write)


def test_packed_readings_come_back_exactly():
    random = np.random.default_rng(0)
    odd = [np.nan, np.inf, -np.inf, 1e18, 1e-12, -0.001, 0.1 + 0.2, float(np.float32(0.1))]
    values = random.permutation([*odd * 20, *random.normal(0, 9, 500).round(3)])
    seconds = random.choice([1800, 1800, 1800, -5, 2**45], len(values)).cumsum()
    lines, counts = random.integers(0, 2**31, len(values), np.int32), np.int32([1, 259, 400])
    ends = np.full(3, 2**62)
    found = unpack(*pack(counts, seconds, values, lines)[:2], counts, -ends, ends)
    for ours, given in zip(found, (seconds, values, lines), strict=False):
        np.testing.assert_array_equal(ours, given)


@pytest.mark.parametrize("cut", [600, 611, 626, 627])
@pytest.mark.parametrize("is_register", [False, True])
def test_a_file_may_end_anywhere_even_as_the_clocks_go_back(versions, cut, is_register):
    value = (lambda meter, hour: 900 + hour * (1 + meter) + hour % 2 / 2) if is_register else None
    versions.add(load(0, cut, METERS[:6], value))
    versions.add(load(cut, 660, METERS[:6], value))
    versions.check()


def test_each_change_costs_what_it_changes(versions):
    many = [f"MAC{number:03}" for number in range(60)]
    first = versions.add(load(0, 24 * 200, many), tables=[HOMES])
    size = own_bytes(first)
    for contents, options in (
        ([load(4800, 4824, many)], {}),
        ([load(4800, 4824, many)], {}),
        ([load(48, 72, many, lambda *_: 1)], {"copies": "last"}),
        ([load(4000, 4824, ["MAC999"])], {}),
        ([], {"tables": [table("meter,cars", many, [0, 1] * 30)]}),
        ([], {"kinds": {"floors": "category"}}),
        ([], {"leave_out": ("MAC003",)}),
        ([], {"leave_out": ()}),
    ):
        version = versions.add(*contents, **options)
        assert "rebuilt" not in version.origin
        assert Path(version.shards[0].location).samefile(first.shards[0].location)
        # The list of the rows that were sent twice is no part of the curves.
        listed = Path(version.location, "rejected.csv").stat()
        assert own_bytes(version) - listed.st_size * (listed.st_nlink == 1) < 0.06 * size
    versions.mapping = replace(versions.mapping, copies="last")
    assert rows_of(version).equals(rows_of(versions.whole()))


def test_a_kind_is_changed_on_patched_rows_and_lasts(versions):
    versions.add(load(0, 480), tables=[HOMES])
    versions.add(load(480, 504))
    wanted = Mapping(kinds={"floors": "category"})
    versions.latest = change_kinds(versions.latest, next(versions.names), wanted)
    assert versions.latest.storage.patches
    versions.add(load(504, 528))
    assert versions.latest.schema.by_name["floors"].kind == "category"
    versions.check()


def test_a_correction_is_asked_about_each_time(versions):
    versions.add(load(0, 480))
    for kwh in (1, 2):
        corrected = load(48, 72, value=lambda *_, kwh=kwh: kwh)
        with pytest.raises(OpenQuestion, match="Which replaces which"):
            versions.add(corrected)
        versions.add(corrected, copies="last")
    versions.check()
    assert rows_of(versions.latest)["kwh"][2] == 48


def test_new_days_can_change_what_was_a_spike(versions):
    def kwh(meter, hour):
        return (100 if hour == 30 or hour >= 480 else 1) + hour % 17 / 10

    def implausible():
        return versions.latest.origin["summary"]["outcomes"][5]["readings"]

    versions.add(load(0, 480, METERS[1:]), load(0, 480, METERS[:1], kwh))
    assert implausible() == 1
    versions.add(load(480, 528, METERS[:1], kwh))
    assert implausible() == 0
    versions.check()


def test_new_days_can_change_what_stood_for_a_missing_value(versions):
    def kwh(meter, hour):
        return {490: -1, 510: -0.3}.get(hour, hour % 31 / 20 + 0.01)

    versions.add(load(0, 480, METERS[1:]), load(0, 480, METERS[:1], kwh))
    for first, end, implausible in ((480, 490, 0), (490, 492, 1), (492, 528, 0)):
        versions.add(load(first, end, METERS[:1], kwh))
        assert versions.latest.origin["summary"]["outcomes"][5]["readings"] == implausible
        versions.check()


def test_new_meters_can_change_what_was_a_spike(versions):
    versions.add(load(0, 480, METERS[:3], lambda meter, hour: 100 if hour == 30 else hour % 17 / 9))
    versions.add(load(0, 480, METERS[3:], lambda meter, hour: 40 + hour % 17))
    versions.check(rebuilt=True)


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ([load(480, 600)[:1] + load(480, 600, ["MAC999"])[1::2]], {}),
        ([[f"{line},{'tariff' if line[0] == 'm' else 'A'}" for line in load(480, 504)]], {}),
        ([], {"period": "week"}),
        ([], {"step": 120}),
    ],
)
def test_what_bears_on_every_curve_makes_them_all_again(versions, contents, options):
    versions.add(load(0, 480), tables=[HOMES])
    versions.add(*contents, **options)
    versions.check(rebuilt=True)
    versions.add(load(600, 624))
    versions.check()


def test_weights_and_sites_weather_follow_their_tables(versions):
    def weather(days):
        dates = [f"2024-10-{day:02}" for day in days for _ in "ab"]
        return table(
            "date,heating,degrees", dates, ["gas", "oil"] * len(days), [*range(len(dates))]
        )

    weights = table("meter,share", METERS, [*range(1, 21)])
    versions.add(load(0, 480), tables=[HOMES, weights, weather(range(1, 19))], weight="share")
    versions.add(load(480, 504), weather(range(19, 22)))
    versions.files, versions.tables = versions.files[:2], [*versions.tables, versions.files[2]]
    versions.check()
    assert not versions.latest.schema.by_name["degrees"].has_missing
    with pytest.raises(InputError, match="weight 'share' of meter 'MAC999' is missing"):
        versions.add(load(480, 504, ["MAC999"]))


def test_files_from_another_system_show_their_own_dates(versions):
    versions.add(load(0, 480, form="%d/%m/%Y %H:%M"))
    versions.add(load(480, 504, header="id,when,kWh", form="%m/%d/%Y %H:%M"))
    assert versions.latest.n_curves == 21 * len(METERS)


def test_meters_keep_their_own_zones_and_their_files_names(versions, write):
    def zoned(lines):
        zones = ["zone", *["Asia/Tokyo"] * (len(lines) - 1)]
        return [f"{line.partition(',')[2]},{zone}" for line, zone in zip(lines, zones, strict=True)]

    homes = [write(zoned(load(0, 240, [m], form="%FT%RZ")), f"{m}.csv") for m in METERS[:2]]
    versions.add(*homes, meter_per_file=True, timezone=None)
    (folder := homes[0].parent / "later").mkdir()
    versions.add(write(zoned(load(240, 264, METERS[:1], form="%FT%RZ")), f"{folder}/MAC000.csv"))
    assert versions.latest.n_meters == 2
    versions.check()


def test_many_additions_leave_few_files_and_no_version_needs_another(versions, monkeypatch):
    monkeypatch.setattr(spill, "PARTITION_READINGS", 2000)
    versions.add(load(0, 24 * 30), tables=[HOMES])
    layers = []
    for day in range(30, 42):
        earlier, version = versions.latest, versions.add(load(24 * day, 24 * day + 24))
        shutil.rmtree(earlier.location)
        layers.append(len(version.storage.patches))
        listed = {Path(file.location).name for file in version.storage.files()}
        assert {file.name for file in Path(version.location).iterdir()} == {
            "manifest.json",
            *listed,
        }
    assert 0 in layers
    assert max(layers) <= 4
    assert len(version.storage.readings) <= 6
    versions.check()


def test_a_tree_on_habits_sees_the_patches(versions):
    versions.add(load(0, 24 * 21))
    version = versions.add(load(24 * 21, 24 * 22, value=lambda meter, hour: hour % 24 * meter / 20))
    settings = TreeSettings(question="habits", leaves=2, folds=0, min_meters=2)
    ours, theirs = (
        fit_tree(d.schema, d.shards, settings).tree for d in (version, versions.whole())
    )
    assert version.storage.patches
    assert (ours.nodes[0].split, ours.explained) == (theirs.nodes[0].split, theirs.explained)


@pytest.mark.parametrize("has_room", [True, False])
def test_patches_too_large_to_hold_are_put_in_place_once(versions, tmp_path, monkeypatch, has_room):
    versions.add(load(0, 24 * 21))
    version = versions.add(load(24 * 20, 24 * 22))
    expected = fit_tree(version.schema, versions.whole().shards, SMALL_TREE).tree
    joins = Mock(wraps=shard.latest_rows)
    monkeypatch.setattr(shard, "latest_rows", joins)
    monkeypatch.setattr(Compute, "room_for_bins", 0)
    if not has_room:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=1000))
    (scratch := tmp_path / "scratch").mkdir()
    found = fit_tree(version.schema, version.shards, SMALL_TREE, Compute(scratch=scratch)).tree
    assert (found.root.split, found.root.curves) == (expected.root.split, expected.root.curves)
    assert found.explained == pytest.approx(expected.explained)
    assert (joins.call_count == sum(bool(each.patches) for each in version.shards)) == has_room
    assert joins.called
    assert not list(scratch.iterdir())


def test_every_file_has_a_checksum(versions):
    versions.add(load(0, 480), tables=[HOMES])
    version = versions.add(load(480, 504), tables=[table("meter,cars", METERS, [0, 1] * 10)])
    corrected = versions.write(load(440, 490))
    for file in Path(version.location).iterdir():
        content = file.read_bytes()
        at = content.index(b"meters") if file.name == "manifest.json" else len(content) // 2
        file.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        os.utime(file, (1, 1))
        if file.name.startswith(("dates", "rejected")):
            # Only some additions read these.
            (stored,) = (f for f in version.storage.files() if f.location == str(file))
            with pytest.raises(InputError, match="is damaged"):
                stored.content()
        else:
            with pytest.raises(InputError, match=f"{file.name} is damaged"):
                rows_of(add_to_dataset(version.location, [corrected], next(versions.names)))
        file.write_bytes(content)


def test_a_disk_without_links_gets_copies(versions, monkeypatch):
    def refuse(*_):
        raise OSError("Operation not permitted")

    first = versions.add(load(0, 480))
    monkeypatch.setattr(os, "link", refuse)
    versions.add(load(480, 504))
    shutil.rmtree(first.location)
    versions.check()


def test_workers_that_share_no_memory_give_the_same(versions, monkeypatch):
    monkeypatch.setattr("engine.ingest.additions.increment.LITTLE_BYTES", 0)
    monkeypatch.setattr(spill, "PARTITION_READINGS", 1000)
    versions.add(load(0, 480), tables=[HOMES])
    versions.add(load(480, 504), backend=Executors(), leave_out=("MAC001",))
    versions.add(load(504, 528), backend=Executors(), holidays="FR")
    versions.check()


def _add_until_killed(base, file, out, n_calls):
    """Dies at once when it has written, linked or moved so many files."""
    calls = count(1)

    def dying(function):
        def call(*arguments):
            result = function(*arguments)
            if next(calls) == n_calls:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    files.create_file, files.write_table = dying(files.create_file), dying(files.write_table)
    os.link = dying(os.link)
    store.DatasetWriter.move_into_place = dying(store.DatasetWriter.move_into_place)
    add_to_dataset(base, [file], out)


@pytest.mark.slow
def test_a_kill_during_an_addition_or_its_compaction_loses_nothing(versions, tmp_path):
    versions.add(load(0, 240))
    base = versions.add(load(240, 264))
    rows, file, out = rows_of(base), versions.write(load(264, 360)), tmp_path / "out"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for n_calls in count(1, 2):
        process = context.Process(
            target=_add_until_killed, args=(base.location, file, out, n_calls)
        )
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        assert rows_of(Dataset.open(base.location)).equals(rows)
        if out.exists():
            break
    assert n_calls > 9
    versions.latest, versions.files = Dataset.open(out), [*versions.files, file]
    assert base.storage.patches
    assert not versions.latest.storage.patches
    versions.check()


def test_versions_on_s3_share_and_outlive_each_other(versions, bucket, monkeypatch):
    versions.names = (f"{bucket}/data/v{number}" for number in count())
    made = [versions.add(load(0, 24 * 200), tables=[HOMES])]
    size, sizes = sum(files.list_files(bucket).values()), []
    for day in range(200, 203):
        made.append(versions.add(load(24 * day, 24 * day + 24)))
        sizes.append(sum(files.list_files(bucket).values()))
    assert max(np.diff(sizes)) < 0.1 * size
    for earlier in made[:-1]:
        files.remove_folder(earlier.location)
    monkeypatch.setattr(sharing, "SPARED_SECONDS", -60)
    assert store.tidy(f"{bucket}/data") == (0, 0)
    versions.add(step=120)
    files.remove_folder(made[-1].location)
    assert store.tidy(f"{bucket}/data")[0] > 0
    versions.add(load(24 * 203, 24 * 204))
    versions.check()


def test_spark_adds_to_a_dataset_on_s3(versions, bucket, cluster_backend):
    versions.names = (f"{bucket}/data/v{number}" for number in count())
    versions.add(load(0, 240), tables=[HOMES])
    for first, end in ((240, 264), (264, 400)):
        with files.create_file(uri := f"{bucket}/raw/{first}.csv") as file:
            file.write("\n".join(load(first, end)).encode())
        versions.write = lambda content: content
        versions.add(uri, backend=cluster_backend, holidays="FR")
        versions.check()


class TestFormat1:
    @pytest.mark.parametrize("stamps", [0, 1])
    def test_it_is_added_to_as_one_import_would(self, versions, stamps):
        days = [f"2024-10-{day:02}" for day in range(1, 31)]
        first = [*load(stamps, 700 + stamps), "MAC001,never,1"]
        old = versions.add(first, tables=[HOMES, table("date,degrees", days, [*range(30)])])
        versions.latest = as_format_1(old)
        versions.add(load(690 + stamps, 710 + stamps))
        version, whole = versions.add(load(710 + stamps, 720 + stamps)), versions.whole()
        ours, theirs = rows_of(version), rows_of(whole)
        assert ours.drop("kwh").equals(theirs.drop("kwh"))
        np.testing.assert_allclose(ours["kwh"], theirs["kwh"], rtol=1e-6)
        found, expected = version.origin["summary"], whole.origin["summary"]
        for name in ("files", "readings", "rejected_rows", "incomplete_curves"):
            assert found[name] == expected[name]
        for own, other in zip(found["outcomes"], expected["outcomes"], strict=True):
            assert own["readings"] == other["readings"]
            assert own["energy_kwh"] == pytest.approx(other["energy_kwh"])

    def test_levels_with_a_unit_stay_levels(self, versions):
        homes = table("meter,subscribed", METERS, ["6 kVA", "9 kVA"] * 10)
        old = versions.add(load(0, 48), tables=[homes], kinds={"subscribed": "category"})
        # That release made levels of them unasked.
        path = Path(as_format_1(old).location, "manifest.json")
        manifest = json.loads(path.read_text())
        manifest["origin"]["mapping"]["kinds"] = {}
        path.write_text(json.dumps(manifest))
        versions.latest = Dataset.open(old.location)
        for first in (48, 72):
            version = versions.add(load(first, first + 24))
            assert version.schema.by_name["subscribed"].levels == ("6 kVA", "9 kVA")

    def test_a_negative_load_is_carried_over_as_it_is(self, versions):
        def debit(meter, hour):
            return -1 - hour % 7

        old = versions.add(load(0, 48, value=debit), unit="1 kWh")
        versions.latest = as_format_1(old)
        version = versions.add(load(48, 72, value=debit))
        assert version.energy_kwh == pytest.approx(20 * sum(debit(0, hour) for hour in range(72)))

    def test_a_kind_is_changed_with_checksums(self, versions):
        old = as_format_1(versions.add(load(0, 48), tables=[HOMES]))
        changed = change_kinds(old, next(versions.names), Mapping(kinds={"floors": "category"}))
        assert all(file.checksum is not None for file in changed.storage.files())
        versions.latest = changed
        assert versions.add(load(48, 72)).schema.by_name["floors"].levels == ("1", "2", "3", "4")

    @pytest.mark.parametrize(
        ("options", "more", "later", "cause"),
        [
            ({"cumulative": True}, load(48, 72), {}, "where its registers stood"),
            ({"step": 120}, load(40, 72), {"copies": "last"}, "'MAC000' on 2024-10-02"),
            ({"leave_out": ("MAC001",)}, load(48, 72), {"leave_out": ()}, "in another way"),
        ],
    )
    def test_what_its_curves_cannot_tell_is_refused(self, versions, options, more, later, cause):
        rising = (lambda meter, hour: (hour + 9) * (1 + meter)) if "cumulative" in options else None
        first = load(0, 48, value=rising)
        versions.latest = as_format_1(versions.add(first, **options))
        with pytest.raises(NeedsFiles, match=cause):
            versions.add(more, **later)

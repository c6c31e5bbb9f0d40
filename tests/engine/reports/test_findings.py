"""The sentences that open a report, against sums taken straight from the readings."""

import re
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from engine.ingest import Mapping, import_dataset
from engine.reports import Privacy, export_tree
from engine.reports.analyses.study import Study
from engine.reports.document import Table, Text, pictures
from engine.reports.sections.summary import describe_report
from engine.simulate.sample_files import write_sample_files
from engine.tree import RowFilter
from engine.tree.routing import assign
from tests.engine.reports.homes import fit, text_of


def report_of(tree, dataset, privacy=None, revision=None):
    study = Study(tree=tree, dataset=dataset).protected(privacy or Privacy())
    return describe_report(study, "", revision=revision)


def plain(findings):
    """Without the segments' names."""
    return [re.sub(r" \(“.*?”\)", "", text).replace("\xa0", " ") for text in findings]


@pytest.mark.parametrize("question", ["days", "customers"])
def test_the_findings_are_those_of_the_readings(homes, question):
    tree = fit(homes, leaves=4, question=question, scale="none", near_empty_steer=True)
    shard = homes.shards[0].load()
    kw, dates = shard.curves.astype(float), shard.dates
    numbers = np.array([tree.numbers[leaf] for leaf in assign(tree, shard)])
    segments = {number: numbers == number for number in np.unique(numbers)}
    energy, drivers, peak, typical, score = plain(report_of(tree, homes).findings)

    largest = max(segments, key=lambda n: kw[segments[n]].sum())
    rows = segments[largest]
    size = f"{rows.mean():.0%} of the curves"
    if question == "customers":
        size = f"{rows.sum() // 42} of the 42 meters"
    share = kw[rows].sum() / kw.sum()
    assert energy == f"With {size}, segment {largest} uses the most energy: {share:.0%} of it."

    together = np.array([kw[dates == day].sum(axis=0) for day in np.unique(dates)])
    day, hour = np.unravel_index(together.argmax(), together.shape)
    day = np.unique(dates)[day]
    parts = {n: kw[rows & (dates == day), hour].sum() for n, rows in segments.items()}
    maker = max(parts, key=parts.get)
    assert peak == (
        f"All meters together peaked at {together.max():.3g} kW on {day.item().day} "
        f"{day.item():%B %Y} at {hour:02}:00, and segment {maker} made "
        f"{parts[maker] / together.max():.0%} of that peak."
    )

    means = {n: kw[rows].mean(axis=0) for n, rows in segments.items()}
    highest = max(means, key=lambda n: means[n].max())
    own, overall = means[highest], kw.mean(axis=0)
    assert typical == (
        f"The mean load peaks highest in segment {highest}: {own.max():#.3g} kW a meter at "
        f"{own.argmax():02}:00, against {overall.max():#.3g} kW a meter at "
        f"{overall.argmax():02}:00 for all curves."
    )
    assert "heating" in drivers
    assert score.startswith(f"{len(segments)} segments explain")


def test_the_drivers_shares_are_those_of_the_readings(homes):
    use = ("heating", "weekday")
    tree = fit(homes, leaves=6, use=use, scale="none", near_empty_steer=True)
    shard = homes.shards[0].load()
    kw, leaves = shard.curves.astype(float), assign(tree, shard)

    def inertia(node):
        rows = kw[np.isin(leaves, [each.id for each in tree.walk(node)])]
        return ((rows - rows.mean(axis=0)) ** 2).sum()

    gains = dict.fromkeys(use, 0)
    for fork in map(tree.nodes.get, tree.order):
        gains[fork.split.attribute] += inertia(fork.id) - sum(map(inertia, fork.children))
    share = gains["heating"] / sum(gains.values())
    assert report_of(tree, homes).findings[1] == (
        f"Load differs most by heating ({share:.0%} of what the tree explains), "
        f"then by weekday ({1 - share:.0%})."
    )


@pytest.mark.parametrize(("scale", "title"), [("meter", "Mean shapes"), ("none", "Mean curves")])
def test_shapes_are_not_passed_off_as_the_load_of_the_findings(homes, scale, title):
    report = report_of(fit(homes, leaves=2, scale=scale), None)
    assert pictures(report.blocks)["segments"].title == title


def test_a_missing_share_of_peak_is_explained(tree, homes):
    def explains(report):
        texts = [block.text for block in report.sections[0].blocks if isinstance(block, Text)]
        return "No share of peak" in " ".join(texts)

    # The peak falls either on a weekday or at a weekend.
    assert explains(report_of(tree, homes))
    assert not explains(report_of(tree, None))
    assert not explains(report_of(fit(homes, leaves=2, use=("heating",)), homes))


def test_nothing_varies_by_date_where_curves_have_none(tmp_path):
    meters, weeks = np.divmod(np.arange(60), 6)
    slots = {f"{hour:02}:00": 1.0 + hour * weeks + meters for hour in range(24)}
    columns = {"meter": [f"m{each}" for each in meters], "week": weeks, **slots}
    pl.DataFrame(columns).write_csv(tmp_path / "wide.csv")
    undated = import_dataset([tmp_path / "wide.csv"], tmp_path / "undated", Mapping(unit="kWh"))
    blocks = report_of(fit(undated, leaves=2), undated).sections[-1].blocks
    [offered] = [b for b in blocks if isinstance(b, Table) and b.title.startswith("Attributes")]
    assert [(row[0].text, row[2].text) for row in offered.rows] == [("week", "curve")]


def test_findings_tell_nothing_of_a_group_that_is_folded(tree, homes):
    # The six oil homes have the highest curve, and are too few for a floor of seven.
    oil = max(tree.leaves, key=lambda leaf: leaf.mean_kw.max())
    assert oil.meters == 6
    highest = f"{oil.mean_kw.max():#.3g} kW"
    assert highest in " ".join(plain(report_of(tree, homes).findings))
    assert highest not in " ".join(plain(report_of(tree, homes, Privacy(7)).findings))


def test_a_class_trees_findings(homes):
    tree = fit(homes, target="month", use=("weekday",), multiway=True, depth=1, min_dates=1)
    commonest, driver, segment, _ = plain(report_of(tree, homes).findings)
    assert commonest.startswith(f"The commonest class of “month” is “Jan”, with {31 / 42:.0%} of")
    assert driver == "The segments are told apart by weekday alone."
    # Of the six Mondays, five are in January.
    assert segment.startswith(f"In segment 1, {5 / 6:.0%} of")
    assert segment.endswith(f"are “Jan”, against {31 / 42:.0%} overall.")


@pytest.mark.parametrize("target", ["", "month"])
@pytest.mark.parametrize("leaves", [1, 3])
def test_there_are_three_to_five_with_or_without_the_dataset(homes, target, leaves):
    tree = fit(homes, leaves=leaves, target=target, use=("heating", "weekday"))
    assert bool(tree.order) == (leaves > 1)
    for dataset in (homes, None):
        findings = report_of(tree, dataset).findings
        assert 3 <= len(findings) <= 5
        assert bool(re.search(r"segment \d", " ".join(findings))) == (leaves > 1)


def test_a_share_of_a_class_says_how_many_rows_have_one(tmp_path):
    known = np.arange(200) % 4 > 0
    areas = np.arange(200.0)
    heating = np.where(known, np.where(areas < 40, "oil", "gas"), "")
    pl.DataFrame({"area": areas, "heating": heating}).write_csv(tmp_path / "survey.csv")
    survey = import_dataset([tmp_path / "survey.csv"], tmp_path / "survey", Mapping(layout="table"))
    tree = fit(survey, target="heating", leaves=2, bins=255)
    commonest, _, segment, _ = plain(report_of(tree, survey).findings)
    assert commonest.endswith("“gas”, with 80% of the 150 rows with a class.")
    assert (
        segment == "In segment 1, 100% of the 30 rows with a class are “oil”, against 20% overall."
    )


def test_no_share_of_energy_is_quoted_where_a_segment_feeds_in(tree):
    leaf = tree.leaves[0]
    feeding = replace(tree, nodes=tree.nodes | {leaf.id: replace(leaf, energy_kwh=-5)}, grown=None)
    assert "energy" not in " ".join(report_of(feeding, None).findings)


def test_the_first_page_gives_the_rows_own_period_the_date_and_the_revision(homes):
    rows = RowFilter(first_date=date(2023, 6, 1), levels={"weekday": ("Sat",)})
    tree = fit(homes, leaves=2, rows=rows)
    scope, origin = report_of(tree, homes, revision=3).byline
    assert report_of(tree, None).byline[0] == scope
    assert report_of(replace(tree, dates=(), grown=None), homes).byline[0] == scope
    assert scope.startswith("6 January 2024 to 10 February 2024 · 42 meters · 252 daily curves")
    assert "weekday is Sat" in scope
    assert re.fullmatch(
        rf"Written on \d+ \w+ {date.today().year} from revision 3 of the tree", origin
    )


@pytest.mark.slow
def test_the_tutorials_default_report_is_short_and_has_no_stray_page(tmp_path, poppler):
    readings, *tables, _ = write_sample_files(tmp_path / "study", 120)
    mapping = Mapping(timezone="Europe/London", holidays="GB")
    dataset = import_dataset([readings], tmp_path / "homes", mapping, tables)
    path = export_tree(fit(dataset), tmp_path / "report.pdf", dataset).path
    *pages, _ = text_of(path).split("\f")
    assert len(pages) <= 12
    assert min(len(list(filter(str.strip, page.splitlines()))) for page in pages) >= 8
    assert 3 <= pages[0].count("•") <= 5

"""Design peaks: how large a transformer must be for a mix of new connections."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from engine.analysis.decisions.peak_pool import Pools, read_pools
from engine.analysis.decisions.peaks import DesignPeaks, MixPeak, design_peaks
from engine.errors import InputError
from engine.formatting import Unit, count_of, day_in_words, percent
from engine.reports import figures_decisions as figures
from engine.reports.analyses.base import Analysis, option, splits_of
from engine.reports.analyses.controls import Control, Entry, Grid
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Chart, Column, Empty, Facts, Table, Text, filled
from engine.reports.figures import MUTED
from engine.tree.model import ROOT

MOST_CONNECTIONS = 10_000_000
FEW_METERS = 30
MIXES = "Mix", "Second mix"


def _as_texts(given: Any) -> Any:
    """A form or the API may give the counts by segment."""
    if isinstance(given, dict):
        return [f"{segment}={count}" for segment, count in given.items()]
    return list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]


Counts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]

# The pools that were read last, by what they hold, so that another count reads no rows.
_latest: dict[str, Pools] = {}


@dataclass(frozen=True)
class Peaks(Analysis[DesignPeaks]):
    """The joint peak of a number of new connections, drawn from real meters."""

    name, title = "peaks", "Design peaks"
    passes, has_own_report = 1.5, True

    meters: Counts = option((), "[SEGMENT=]N: N connections like the segment with this id.")
    versus: Counts = option((), "A second mix, to set beside the first.")
    rating: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = option(None, "In kW.")

    def applies(self, study: Study) -> bool:
        return study.has_customers

    def obstacle(self, study: Study) -> Empty | None:
        if not study.tree.schema.has_dates:
            why = "Meters are added up on the same dates. Import the readings with their dates."
            return Empty("These curves have no dates", why)
        if not _mix(self.meters, study):
            why = "Real meters are drawn in those numbers and added up, to find their joint peak."
            return Empty("Give a number of new connections", why)
        return None

    def controls(self, study: Study) -> list[Control | Grid]:
        if not study.tree.schema.has_dates:
            return []
        nodes = [leaf.id for leaf in study.tree.leaves] * study.keeps_meters_whole
        given = {"meters": dict(map(_split, self.meters)), "versus": dict(map(_split, self.versus))}
        rows = [
            [
                _named(study, node),
                *(Entry(f"{name}.{node}", mix.get(str(node))) for name, mix in given.items()),
            ]
            for node in dict.fromkeys([*nodes, ROOT])
        ]
        hint = "" if study.keeps_meters_whole else Study.SEGMENTS_CHANGE
        return [
            Grid("New connections", ("Like", *MIXES), rows, hint),
            Control("rating", "Rating (kW)", hint="Optional: that of the transformer or cable."),
        ]

    def run(self, study: Study) -> DesignPeaks:
        self.check(study)
        mixes = [mix for each in (self.meters, self.versus) if (mix := _mix(each, study))]
        tree = study.tree
        nodes = [node.id for node in tree.walk() if any(node.id in mix for mix in mixes)]
        key = repr((study.own_dataset, tree.settings, splits_of(tree), nodes))
        if (pools := _latest.get(key)) is None:
            _latest.clear()
            pools = _latest[key] = read_pools(study.data, nodes, study.runner)
        return design_peaks(pools, tree.schema, mixes, self.rating)

    def blocks(self, result: DesignPeaks, study: Study) -> list[Block]:
        peaks: dict[str, MixPeak] = {MIXES[0]: result}
        peaks |= {MIXES[1]: result["versus"]} if result["versus"] else {}
        unit = Unit.fitting(max(peak["p90_kw"] for peak in peaks.values()))
        blocks: list[Block] = [
            self._table(peaks, unit),
            *_cautions(result, study),
            _basis(result, study),
        ]
        for number, (name, peak) in enumerate(peaks.items(), 1):
            keys = [_named(study, part["node"]) for part in peak["parts"]]
            layers = [(key.text, key.colour or figures.PAIR[0]) for key in keys]
            figure = figures.peak_day(study.style, peak, layers, unit, self.rating)
            title = f"{name}: a day with a P90 peak, {day_in_words(peak['peak_date'])}"
            rating = {"dashed": "Rating"} if self.rating else {}
            blocks.append(Chart(f"day-{number}", title, figure, keys=rating, legend=keys))
        each = Unit.fitting(result["diversity"]["p90_kw"][0])
        return [
            *blocks,
            Chart(
                "diversity",
                "After-diversity maximum demand",
                figures.diversity_curves(peaks, each),
                "For smaller and larger groups in the same proportions.",
                {"solid": "Mean", "dashed": "P90"},
                [Cell(name, colour=hue) for name, hue in zip(peaks, figures.PAIR, strict=False)],
            ),
            _pool_table(result, study, unit),
        ]

    def _table(self, peaks: dict[str, MixPeak], unit: Unit) -> Table:
        rows: list[Any] = [*peaks.values()]

        def own(name: str) -> list[Any]:
            return [row[name] for row in rows]

        each = [row["p90_kw"] / row["connections"] for row in rows]
        times = [
            Cell(row["peak_time"], note=f"in {percent(row['peak_time_share'])} of draws")
            for row in rows
        ]
        columns = [
            Column("Connections", own("connections"), "count"),
            Column.measured("P10", own("p10_kw"), unit, "One such group in ten peaks lower"),
            Column.measured("P50", own("p50_kw"), unit, "Half of such groups peak higher"),
            Column.measured("P90", own("p90_kw"), unit, "One such group in ten peaks higher"),
            Column.measured("P90 a customer", each, Unit.fitting(max(each))),
            Column("Likeliest time", times),
            Column(
                "Chance over the rating", own("chance_over"), "share", f"{self.rating or 0:,g} kW"
            ),
            Column("Hours over it", own("hours_over"), "number", "if exceeded"),
        ]
        return Table("Joint peak", [Column("Of", [*peaks]), *filled(columns)])


def _split(text: str) -> tuple[str, str]:
    segment, _, count = text.rpartition("=")
    return segment.strip() or str(ROOT), count.strip()


def _mix(given: tuple[str, ...], study: Study) -> dict[int, int]:
    ids = [leaf.id for leaf in study.tree.leaves]
    mix: dict[int, int] = {}
    for segment, count in map(_split, given):
        if not re.fullmatch(r"[0-9]{1,8}", count) or int(count) > MOST_CONNECTIONS:
            raise InputError(
                f"A number of connections must be a whole number from 0 to {MOST_CONNECTIONS}, "
                f"not {count!r}."
            )
        if segment not in map(str, (ROOT, *ids)):
            listed = "; ".join(f"{id} ({study.style.bare_names[id]})" for id in ids[:20])
            raise InputError(f"No segment has the id {segment!r}. The ids are: {listed}.")
        if int(segment) != ROOT and not study.keeps_meters_whole:
            raise InputError(Study.SEGMENTS_CHANGE)
        mix[int(segment)] = mix.get(int(segment), 0) + int(count)
    return {node: mix[node] for node in dict.fromkeys((*ids, ROOT)) if mix.get(node)}


def _named(study: Study, node: int) -> Cell:
    whole = Cell("Any of the tree’s meters", colour=MUTED)
    return whole if node == ROOT else study.segment(node, link="")


def _cautions(result: DesignPeaks, study: Study) -> list[Block]:
    cautions = [
        f"“{_named(study, pool['node']).text}” rests on {count_of(pool['drawn_from'], 'meter')}"
        + f", which by their weights count for {pool['effective_meters']:.0f}"
        * (round(pool["effective_meters"]) < pool["drawn_from"])
        + ", so real groups will vary more than these."
        for pool in result["pools"]
        if round(pool["effective_meters"]) < FEW_METERS
    ]
    if result["dates"] < 350:
        cautions.append(
            f"The readings cover {count_of(result['dates'], 'day')}: the year’s peak may be higher."
        )
    if result["time_left_out"] >= 0.005:
        cautions.append(
            f"{percent(result['time_left_out'])} of the time is left out, as under half of a "
            "segment’s meters were read. The peak may have fallen then."
        )
    return [Text(" ".join(cautions), "note")] if cautions else []


def _basis(result: DesignPeaks, study: Study) -> Facts:
    first, last = day_in_words(result["first_date"]), day_in_words(result["last_date"])
    coldest, degrees = Cell("Unknown", note="no temperature"), result["coldest_degrees"]
    if result["coldest_date"] and degrees is not None:
        coldest = Cell(day_in_words(result["coldest_date"]), note=f"{degrees:z.1f}°")
    return Facts(
        {
            "Rests on": Cell(f"{first} to {last}"),
            "Coldest day": coldest,
            "Peaks are means over": Cell(f"{study.tree.schema.step_minutes:g} minutes"),
            "Groups drawn": Cell(result["draws"], "count"),
        }
    )


def _pool_table(result: DesignPeaks, study: Study, unit: Unit) -> Table:
    pools, parts = result["pools"], {part["node"]: part["at_peak_kw"] for part in result["parts"]}
    counts = []
    for name, mix in zip(MIXES, (result, result["versus"]), strict=True):
        numbers = {part["node"]: part["connections"] for part in mix["parts"]} if mix else {}
        counts.append(Column(name, [numbers.get(pool["node"]) for pool in pools], "count"))
    sample = "A random sample, where the segment is too large to hold"
    gaps = "A gap takes the reading of the segment’s nearest meter in size"
    return Table(
        "The meters behind it",
        [
            Column("Segment", [_named(study, pool["node"]) for pool in pools]),
            *filled(counts),
            Column("Meters", [pool["meters"] for pool in pools], "count"),
            Column("Drawn from", [pool["drawn_from"] for pool in pools], "count", hint=sample),
            Column("Gaps filled", [pool["filled_share"] for pool in pools], "share", hint=gaps),
            Column.measured("At the mix’s peak", [parts.get(pool["node"]) for pool in pools], unit),
        ],
    )

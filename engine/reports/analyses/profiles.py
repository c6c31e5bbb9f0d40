"""How a segment's curve follows the day type and the temperature."""

from dataclasses import dataclass

import numpy as np

from engine.analysis.profile_days import DAY_TYPES, ProfileDays, SegmentDays, profile_days
from engine.analysis.temperature import kw_per_degree
from engine.dataset.documents import from_plain
from engine.formatting import Unit
from engine.jit import Array
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import Study, needs_curves
from engine.reports.colours import PALETTE, Colour
from engine.reports.document import Block, Cell, Chart, Empty, Text
from engine.reports.figures import INK, ChartStyle, axis, figure, line, numbers, value_axis
from engine.tree.model import ROOT
from engine.tree.profile_terms import NodeProfile, ProfileTerms

MOST_STEPS = 40


@dataclass(frozen=True)
class SegmentProfiles(Analysis[ProfileDays]):
    """Each segment's curve by day type and temperature, beside its metered daily energy."""

    name, title = "response", "Profiles"
    passes = 4

    def run(self, study: Study) -> ProfileDays:
        return profile_days(study.data, study.runner, study.floor)

    run_protected = run

    def obstacle(self, study: Study) -> Empty | None:
        if study.tree.schema.points and not study.tree.schema.has_dates:
            why = (
                "A profile follows the calendar and the weather. Import readings with their dates."
            )
            return Empty("These curves have no dates", why)
        return needs_curves(study, "Profiles come from meters’ readings.")

    def blocks(self, result: ProfileDays, study: Study) -> list[Block]:
        by_node = {each["node"]: each for each in result["segments"]}
        node = study.display.segment if study.display.segment in by_node else ROOT
        names = {at: study.style.names[at] for at in by_node} | {ROOT: "All together"}
        # The root would have the colour of its largest segment.
        colours = {**study.style.colours, ROOT: INK}
        choices = [Cell("Choose a segment:")] + [
            Cell(name, colour=colours[at], link=study.link("profiles", segment=at))
            for at, name in names.items()
        ]
        shown = ShownProfile(
            from_plain(ProfileTerms, result["terms"]),
            from_plain(NodeProfile, by_node[node]["profile"]),
            by_node[node],
            ChartStyle(study.tree, wants_kw=True),
        )
        blocks: list[Block] = [shown.by_day_type(names[node], colours[node], choices)]
        if not shown.terms.weather:
            why = "There is no temperature for 14 dates or more, so only the calendar counts."
            return [*blocks, Text(why, "note")]
        return [*blocks, *shown.energy(), shown.per_degree()]


@dataclass(frozen=True, eq=False)
class ShownProfile:
    terms: ProfileTerms
    profile: NodeProfile
    days: SegmentDays
    style: ChartStyle

    def by_day_type(self, name: str, colour: Colour, choices: list[Cell]) -> Chart:
        """With weather, the figure carries the curves for each step of a slider."""
        usual = {}
        for position, title in enumerate(DAY_TYPES if self.terms.period == "day" else ["Week"]):
            if kinds := [each for each in self.days["kinds"] if each["day_type"] == position]:
                shares = [each["share"] for each in kinds]
                usual[title] = np.average([each["usual"] for each in kinds], 0, shares)
        degrees = self._degrees()
        rows = [
            self.terms.at_temperature(each, degrees) if len(degrees) else each[None]
            for each in usual.values()
        ]
        # (steps, day types, points)
        curves = np.stack(rows, axis=1) @ self.profile.coefficients * self.profile.meter_kw
        middle = len(curves) // 2
        dashes = dict(zip(usual, ("solid", "dash", "dot"), strict=False))
        lines = [
            self.style.line(title, kw, colour, dash=dash)
            for (title, dash), kw in zip(dashes.items(), curves[middle], strict=True)
        ]
        drawn = self.style.figure(lines, range=self.style.common_range([*np.vstack(curves)]))
        if len(degrees):
            drawn["layout"]["meta"] = {
                "label": "Mean temperature",
                "steps": [f"{each:g}°" for each in degrees],
                "start": middle,
                "y": [[numbers(self.style.points(kw)) for kw in step] for step in curves],
            }
            drawn["layout"]["xaxis"]["title"]["text"] += f", at {degrees[middle]:g}°"
        hint = "For the segment’s mean meter. The season and all else stay at their mean."
        keys = dict(zip(("solid", "dashed", "dotted"), usual, strict=False))
        return Chart("curves", f"{name}: by day type", drawn, hint, keys, choices, 340)

    def energy(self) -> list[Chart]:
        if not (points := self.days["energy"]):
            return []
        unit = Unit.fitting(max(abs(each["observed"]) for each in points), "Wh")
        traces, legend, value = [], [], f"%{{y:,.3~r}} {unit.label}"
        titles = ("Working days" if self.terms.period == "day" else "Weeks", "Other days")
        for working, title, colour in zip((True, False), titles, PALETTE, strict=False):
            if own := [each for each in points if each["working"] == working]:
                x = [each["degrees"] for each in own]
                observed, fitted = np.array([(each["observed"], each["fitted"]) for each in own]).T
                dots = {"mode": "markers", "marker": {"color": colour.light, "size": 6}}
                traces += [
                    line(f"{title}, metered", x, observed / unit.divisor, colour, value) | dots,
                    line(f"{title}, fitted", x, fitted / unit.divisor, colour, value),
                ]
                legend.append(Cell(title, colour=colour))
        drawn = figure(traces, axis("Mean temperature"), value_axis(f"Energy a day ({unit.label})"))
        hint = "Dots are metered, and lines are the profile on the same days."
        return [Chart("energy", "Daily energy by temperature", drawn, hint, {}, legend, half=True)]

    def per_degree(self) -> Chart:
        assert self.terms.weather is not None
        weather, degrees = self.terms.weather, self._degrees()
        sides = {
            f"Each degree below {weather.heating_below:g}°": degrees[0] < weather.heating_below,
            f"Each degree above {weather.cooling_above:g}°": degrees[-1] > weather.cooling_above,
        }
        slopes = zip(sides.items(), kw_per_degree(self.terms, self.profile), PALETTE, strict=False)
        shown = [(name, kw, colour) for (name, has_days), kw, colour in slopes if has_days]
        drawn = self.style.figure([self.style.line(*each) for each in shown])
        legend = [Cell(name, colour=colour) for name, _, colour in shown]
        return Chart("degree", "The load that a degree adds", drawn, "", {}, legend, half=True)

    def _degrees(self) -> Array:
        """Whole degrees across those that the segment has had."""
        if not (weather := self.terms.weather):
            return np.empty(0)
        seen: list[float] = [each["degrees"] for each in self.days["energy"]] or [
            weather.coldest,
            weather.warmest,
        ]
        low, high = round(min(seen)), round(max(seen))
        return np.arange(low, high + 1, 1 + (high - low) // MOST_STEPS, dtype=float)

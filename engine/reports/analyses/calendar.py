"""Which segments the days of the year fall in."""

from dataclasses import dataclass

from engine.analysis.calendar import SegmentCalendar, segment_calendar
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Chart, Empty, Text
from engine.reports.figures_calendar import STACKED_SEGMENTS, shares_by_date, year_grids

SAME_ALL_YEAR = (
    "In kinds of customer a meter stays in one segment all year, so the shares move only as "
    "meters come and go."
)


@dataclass(frozen=True)
class DailySegments(Analysis[SegmentCalendar]):
    """The number of each date's curves in each segment."""

    name, title = "calendar", "Calendar"

    def run(self, study: Study) -> SegmentCalendar:
        return segment_calendar(study.data, study.runner)

    # It holds counts, and no load.
    run_protected = run

    def obstacle(self, study: Study) -> Empty | None:
        if study.tree.schema.has_dates:
            return None
        why = "A calendar needs the date of each. Import readings with their dates to see one."
        return Empty(f"These {study.noun}s have no dates", why)

    def blocks(self, result: SegmentCalendar, study: Study) -> list[Block]:
        style, nodes, chosen = study.style, result["nodes"], study.display.segment
        chosen = chosen if chosen in nodes else None
        legend = [study.segment(node, link=study.link("calendar", segment=node)) for node in nodes]
        blocks: list[Block] = [Text(SAME_ALL_YEAR, "note")]
        blocks *= study.tree.settings.by_customer
        topic, hint = "the commonest segment of each day", "Select a segment to see all its dates."
        if chosen is not None:
            topic, hint = f"where “{style.names[chosen]}” falls", ""
            to_all = Cell("Show all segments", link=study.link("calendar"))
            blocks.append(
                Text("The stronger the colour, the more of a date’s curves.", "small", to_all)
            )
        for year, figure in year_grids(style, result, chosen).items():
            blocks.append(Chart(str(year), f"{year}: {topic}", figure, hint, {}, legend, 176))
        if study.tree.root.meters > 1:
            hint = f"The {STACKED_SEGMENTS} largest, above all the others in grey."
            hint *= len(nodes) > STACKED_SEGMENTS
            figure = shares_by_date(style, result)
            blocks.append(
                Chart("shares", "Each date’s curves by segment", figure, hint, {}, legend)
            )
        return blocks + study.note_on_shared_rows()

"""Who is in each segment."""

from dataclasses import dataclass

from engine.analysis.makeup import Trait, describing_attributes, find_makeup
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Column, Empty, Table


@dataclass(frozen=True)
class SegmentMakeup(Analysis[list[Trait]]):
    """The supplied attributes that are most over-represented in each kind of customer."""

    name, title = "makeup", "Who is in each segment"

    def run(self, study: Study) -> list[Trait]:
        return find_makeup(study.data, study.runner, max(study.floor, study.min_meters or 1))

    run_protected = run

    def applies(self, study: Study) -> bool:
        return study.tree.settings.by_customer and study.tree.schema.has_meters

    def obstacle(self, study: Study) -> Empty | None:
        why = "Add a table with a row for each meter to the dataset, such as a survey."
        return None if describing_attributes(study.data) else Empty("Only readings are known", why)

    def depends_on(self, study: Study) -> object:
        return super().depends_on(study), study.min_meters

    def blocks(self, result: list[Trait], study: Study) -> list[Block]:
        hint = (
            "Among the meters for which the attribute is known. Left out: what the segment’s rule "
            "says already, what chance could explain, and counts of too few meters."
        )
        if not result:
            return [Empty("Nothing stands out in any segment", hint)]
        shares = [row["meters"] / row["known"] for row in result]
        columns = [
            Column("Segment", [study.segment(row["node"]) for row in result]),
            Column("Trait", [Cell(row["level"], note=row["attribute"]) for row in result]),
            Column("In the segment", shares, "bar"),
            Column("Of all", [row["overall"] for row in result], "bar"),
            Column("Meters", [row["meters"] for row in result], "count"),
            Column("Out of", [row["known"] for row in result], "count"),
        ]
        return [Table(self.title, columns, hint)]

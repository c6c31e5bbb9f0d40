"""The meters whose class is not known, each with a probability. It is customer data."""

from dataclasses import dataclass, replace
from typing import Self

from engine.analysis.unlabelled import Unlabelled, find_unlabelled
from engine.formatting import count_of
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.controls import Control
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Column, Empty, Facts, Table, Text


@dataclass(frozen=True)
class UnlabelledMeters(Analysis[Unlabelled]):
    """The meters whose class is not known, the likeliest to be of a given class first."""

    name, title = "unlabelled", "Meters without a class"
    names_meters = True

    find: str = option("", "The class to look for. By default it is the commonest.")

    def run(self, study: Study) -> Unlabelled:
        return find_unlabelled(study.data, self.find, study.runner)

    def applies(self, study: Study) -> bool:
        tree = study.tree
        return tree.predicts_classes and tree.settings.by_customer and tree.schema.has_meters

    def completed(self, study: Study) -> Self:
        classes = study.tree.settings.classes
        commonest = classes[study.tree.root.mean.argmax()] if classes else ""
        return replace(self, find=self.find or commonest)

    def obstacle(self, study: Study) -> Empty | None:
        classes = study.tree.settings.classes
        if self.find not in classes:
            return Empty("The tree has no such class", f"Choose from: {', '.join(classes)}.")
        target = study.data.schema.by_name.get(study.tree.settings.target)
        why = "This lists the meters that lack an attribute which other meters have."
        is_of_meters = target and target.varies_by == "meter"
        return None if is_of_meters else Empty("The class changes from curve to curve", why)

    def controls(self, study: Study) -> list[Control]:
        return [Control("find", "Look for", {name: name for name in study.tree.settings.classes})]

    def blocks(self, result: Unlabelled, study: Study) -> list[Block]:
        rows, total = result["meters"], sum(result["likeliest"])
        if not rows:
            return [Empty("Every meter has a class", "Apply the tree to another dataset.")]
        counts = zip(study.tree.settings.classes, result["likeliest"], strict=True)
        facts = {f"Likeliest: {name}": Cell(count, "count") for name, count in counts if count}
        columns = [
            Column("Meter", [row["meter"] for row in rows]),
            Column(f"Probability of {self.find}", [row["probability"] for row in rows], "bar"),
            Column("Segment", [study.segment(row["node"]) for row in rows]),
        ]
        caution = (
            "A probability is the class’s share among the segment’s labelled meters. It holds as "
            "far as these meters are like those, and have one of the same classes."
        )
        listed = f"The first {len(rows):,} are listed. Export each meter’s segment for them all."
        title = f"{count_of(total, 'meter')} without a class"
        table = Table(title, columns, listed * (len(rows) < total))
        return [Facts(facts, large=True), Text(caution, "small"), table]

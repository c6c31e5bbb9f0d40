"""The tree beside other models on its own folds: ensembles, and the other way with uncertainty."""

from bisect import bisect_right
from dataclasses import dataclass, replace

from engine.analysis.alternatives import (
    EnsembleScore,
    score_approaches,
    score_ensembles,
    uncertain_attributes,
)
from engine.analysis.drivers import gain_shares
from engine.formatting import count_of, points
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.analyses.validation import score_name
from engine.reports.document import Block, Cell, Chart, Column, Empty, Table, Text, filled
from engine.reports.figures_quality import APPROACH_LINES, approaches_by_size
from engine.settings import Approach
from engine.tree.scores import ScoresBySize, ceiling, headline_score

# Growing trees on every fold is never quick, however few the rows are.
NEVER_QUICK = float("inf")


def _needs_folds(study: Study) -> Empty | None:
    why = "Other models are compared on the tree’s own folds, and this tree has none."
    return None if study.fitted.validation else Empty("Nothing was held out", why)


@dataclass(frozen=True)
class Ensembles(Analysis[list[EnsembleScore]]):
    """Would many trees together do better? Bagged and boosted trees are grown on the same folds."""

    name, title = "ensembles", "How much does one readable tree leave unexplained?"
    passes, button = NEVER_QUICK, "Grow the ensembles"

    def run(self, study: Study) -> list[EnsembleScore]:
        return score_ensembles(replace(study.data, tree=study.fitted), study.runner)

    def run_protected(self, study: ProtectedStudy) -> list[EnsembleScore]:
        return study.source.result(self)

    def obstacle(self, study: Study) -> Empty | None:
        if study.tree.settings.uses_habits and not study.tree.predicts_classes:
            why = "Habits restate the load, so enough trees would only copy each meter’s curve."
            return Empty("No ensembles on habits", why)
        return _needs_folds(study)

    def depends_on(self, study: Study) -> object:
        return None

    def blocks(self, result: list[EnsembleScore], study: Study) -> list[Block]:
        tree, score = study.tree, headline_score(study.tree)
        own = score.share if score.basis == "held out" else None
        # The ensembles are shown in the tree's own measure.
        result = [{**row, "score": row["score"] / ceiling(tree, held_out=True)} for row in result]
        models = [Cell("This tree", note=count_of(len(tree.leaves), "segment"))] + [
            Cell(row["kind"].capitalize(), note=f"Up to {count_of(row['trees'], 'tree')}")
            for row in result
        ]
        leads = [None if own is None else row["score"] - own for row in result]
        changes = [lead and Cell(lead, "number", points(lead)) for lead in [None, *leads]]
        scores = [
            Column("Model", models),
            Column(score_name(tree), [own, *(row["score"] for row in result)], "share"),
            Column("Against the tree", changes, "number", "points"),
        ]
        shares = {"This tree": gain_shares(tree)}
        shares |= {row["kind"].capitalize(): row["importances"] for row in result}
        names = sorted(
            tree.attributes, key=lambda n: -sum(row["importances"].get(n, 0) for row in result)
        )
        used = [
            Column(model, [of.get(name, 0) for name in names], "bar")
            for model, of in shares.items()
        ]
        best = max(result, key=lambda row: row["score"])
        verdict = "Neither ensemble does better than this tree."
        if own is None:
            verdict = "This tree has no held-out score of its own to compare."
        elif (lead := round(100 * (best["score"] - own), 1)) > 0:
            kind = best["kind"].capitalize()
            verdict = f"{kind} scores {lead} points more than this tree, but has no rules to read."
        caution = (
            " Larger ensembles may score higher. Deep trees give some credit to chance, most of "
            "all to attributes with many values."
        )
        return [
            Table(self.title, filled(scores), "Held out, on the same folds", half=True),
            Table(
                "What ensembles use",
                [Column("Attribute", names), *used],
                "Shares of the gain",
                half=True,
            ),
            Text(verdict + caution, "small"),
        ]


@dataclass(frozen=True)
class BothApproaches(Analysis[dict[Approach, ScoresBySize]]):
    """Do the distributions tell more than their means? The tree is fitted the other way too."""

    name, title = "approaches", "Averaging or distributions?"
    passes, button = NEVER_QUICK, "Fit both ways"

    def run(self, study: Study) -> dict[Approach, ScoresBySize]:
        return score_approaches(replace(study.data, tree=study.fitted), study.runner)

    def run_protected(self, study: ProtectedStudy) -> dict[Approach, ScoresBySize]:
        return study.source.result(self)

    def applies(self, study: Study) -> bool:
        return bool(uncertain_attributes(study.data))

    def obstacle(self, study: Study) -> Empty | None:
        banded = [
            name for name in uncertain_attributes(study.data) if name in study.tree.settings.bands
        ]
        why = f"To compare the approaches, grow a tree without bands for {', '.join(banded)}."
        return Empty("Only averaging can use bands", why) if banded else _needs_folds(study)

    def depends_on(self, study: Study) -> object:
        return None

    def blocks(self, result: dict[Approach, ScoresBySize], study: Study) -> list[Block]:
        def at(scores: ScoresBySize, size: int) -> Cell:
            return Cell(scores.quoted[size], "share", note=count_of(scores.leaves[size], "segment"))

        tree, found = study.tree, [result[approach] for approach in APPROACH_LINES]
        names = [
            Cell(
                name,
                note="As this tree was fitted" * (approach == tree.settings.approach),
                colour=colour,
            )
            for approach, (name, colour) in APPROACH_LINES.items()
        ]
        here = [at(scores, bisect_right(scores.leaves, len(tree.leaves)) - 1) for scores in found]
        best = [at(scores, scores.quoted.index(max(scores.quoted))) for scores in found]
        columns = [
            Column("Approach", names),
            Column(f"{score_name(tree)} at this size", here, "share"),
            Column("At its best size", best, "share"),
        ]
        hint, figure = "Held out, on the same folds", approaches_by_size(tree, result)
        return [
            Table(self.title, columns, hint, half=True),
            Chart("approaches", "Held-out score of each approach", figure, height=210, half=True),
            Text(
                "The best size is picked by these very scores, so it flatters both a little.",
                "small",
            ),
        ]

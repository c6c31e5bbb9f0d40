"""How well the tree holds on rows that it has not seen, and how stable its splits are."""

from dataclasses import dataclass
from typing import Any

from engine.analysis.classification import ChainDivergence, chain_divergences, confusion
from engine.analysis.segmented import ratio
from engine.analysis.stability import Rival, Stability, find_stability, resampling_work
from engine.formatting import count_of, percent
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.segments import LISTED_CHAINS
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.document import Block, Cell, Chart, Column, Empty, Facts, Table, Text
from engine.reports.figures_quality import held_out_name, score_by_size
from engine.tree import Tree
from engine.tree.rules import branch_label
from engine.tree.scores import (
    MEASURES,
    ScoresBySize,
    ceiling,
    headline_score,
    measure_of,
    scores_by_size,
)
from engine.tree.uncertain_routing import is_fractional

MEANINGS = {
    "variation": "Explained is the share of their variation about the overall mean that goes when "
    "each curve is compared with its segment's mean instead.",
    "customers": "The score is the share of the variation among the meters' own mean curves that "
    "goes when each is compared with its segment's mean, instead of the overall mean.",
    "accuracy": "Accuracy is the share of rows whose class is their segment's likeliest.",
}
GROWN_BY_FOLD = "Each fold grows a tree of its own and is scored on {} that it has not seen."
FLATTERED = (
    "This tree was edited, or measured on later data. Each fold keeps its splits, fits only the "
    "segments' means, and is scored on the {} that it left out. The splits were chosen with those "
    "in view, which flatters the score: do not set it against that of the fitted tree."
)
BLENDED = (
    "A held-out row is predicted by a blend of the segments that it may fall in. As fitted, each "
    "of its parts is scored in its own segment, which is harsher."
)
NOT_HELD_OUT = "This tree has no held-out score. A score on what it was fitted to is too hopeful."
# The least share of resamples in which a split comes back, with the verdict and its badge.
VERDICTS: Any = ((0.8, "Stable", "done"), (0.5, "Likely", "running"), (0, "Fragile", "warning"))
NAMED_RIVALS = 3
CLASSES_IN_HALF_A_PAGE = 4
# Resampling adds values up about this many times as fast as a pass reads them.
RESAMPLING_SPEED = 15


def score_name(tree: Tree) -> str:
    return MEASURES[measure_of(tree)][0]


def score_keys(study: Study) -> dict[str, str]:
    held_out = {"held-out": held_out_name(study.tree)} if study.tree.validation else {}
    return held_out | {"dashed fitted": "Fitted"}


@dataclass(frozen=True)
class Scores(Analysis[ScoresBySize]):
    """The score on the fitted and on the held-out rows, at each of the tree's sizes."""

    name, title = "scores", "Validation"
    passes, version = 0, 2

    def run(self, study: Study) -> ScoresBySize:
        return scores_by_size(study.tree)

    run_protected = run

    def blocks(self, result: ScoresBySize, study: Study) -> list[Block]:
        tree, name, size = study.tree, score_name(study.tree), len(study.tree.order)
        figures = {f"{name}, as fitted": Cell(result.fitted[size], "share")}
        method, best, lead = [Text(NOT_HELD_OUT, "warning")], "", headline_score(tree)
        if tree.validation and result.held_out:
            folds = {"Folds": Cell(len(tree.validation.fold_inertia), "count")}
            figures = {lead.title: Cell(result.held_out[size], "share")} | figures | folds
            unseen, meaning = tree.validation.held_out, MEANINGS[lead.measure]
            method = [Text(f"{GROWN_BY_FOLD.format(unseen)} {meaning}")]
            if lead.basis == "flattered":
                method = [Text(FLATTERED.format(unseen), "warning"), Text(meaning)]
            score, leaves = max(
                zip(result.held_out, result.leaves, strict=True), key=lambda s: s[0]
            )
            best = f"The best held out is {percent(score, 1)}, with {count_of(leaves, 'segment')}."
            best *= lead.basis == "held out"
        blocks: list[Block] = [*method, Facts(figures, large=True)]
        if lead.measure == "customers":
            most = ceiling(tree, held_out=True)
            blocks.append(
                Text(
                    f"Of all the variation among the curves, {percent(most, 1)} lies between the "
                    f"meters, and this tree explains {percent(lead.share * most, 1)}. The other "
                    f"{percent(1 - most, 1)} is how each meter differs from day to day, which is "
                    "for kinds of day to explain."
                )
            )
        blocks += [Text(BLENDED)] * bool(tree.validation and is_fractional(tree.attributes))
        title, figure = f"{name}, by the number of segments", score_by_size(tree, result)
        blocks.append(Chart("validation", title, figure, best, score_keys(study), half=True))
        return blocks + ([_confusion(tree)] if tree.predicts_classes else [])


def _confusion(tree: Tree) -> Table:
    classes, weights = tree.settings.classes, confusion(tree)
    shares = ratio(weights, weights.sum(axis=1, keepdims=True))
    predicted = [
        Column(
            f"Predicted {name}",
            [
                Cell(
                    share,
                    "share",
                    hint=f"{weight:,.0f} of {total:,.0f}",
                    shade=share if total else 0,
                )
                for share, weight, total in zip(
                    column, weights[:, at], weights.sum(axis=1), strict=True
                )
            ],
            "share",
        )
        for at, (name, column) in enumerate(zip(classes, shares.T.tolist(), strict=True))
    ]
    basis = held_out_name(tree).lower() if tree.validation else "as fitted"
    title = f"What each class is taken for, {basis}"
    is_weighted = tree.schema.has_weights and tree.settings.use_weights
    base = "Weight" if is_weighted else "Curves" if tree.schema.points else "Rows"
    totals = Column(base, weights.sum(axis=1).round().astype(int).tolist(), "count")
    hint = f"Each true class adds up to 100% of its {base.lower()}."
    if tree.validation and tree.validation.held_out == "meters and weeks":
        hint += " A fold scores only its own meters in its own weeks, so these are a sample."
    columns = [Column("True class", classes), totals, *predicted]
    return Table(title, columns, hint, half=len(classes) <= CLASSES_IN_HALF_A_PAGE)


@dataclass(frozen=True)
class ChainScores(Analysis[list[ChainDivergence]]):
    """How far each chain's mix of classes is off on the held-out rows."""

    name, title = "chains", "How well each chain holds up"
    passes = 0

    def run(self, study: Study) -> list[ChainDivergence]:
        return chain_divergences(study.tree)

    run_protected = run

    def applies(self, study: Study) -> bool:
        return bool(study.tree.validation and study.tree.validation.chains)

    def blocks(self, result: list[ChainDivergence], study: Study) -> list[Block]:
        def bits(value: float | None) -> Cell:
            return Cell(value, "number", "" if value is None else f"{value:z.3f}")

        def of_fold(fold: int) -> Column:
            cells = [bits(row.by_fold[fold]) if fold in row.by_fold else "" for row in listed]
            return Column(f"Fold {fold + 1}", cells, "number")

        listed = result[:LISTED_CHAINS]
        columns = [
            Column("Chain", [chain.rule for chain in listed]),
            Column("Mean", [bits(chain.mean) for chain in listed], "number"),
            *map(of_fold, sorted({fold for chain in listed for fold in chain.by_fold})),
        ]
        hint = "Kullback-Leibler divergence of the training mix from the held-out mix, in bits"
        remark = (
            "These are the chains of the folds’ own trees. A blank means that the fold’s tree "
            f"lacks the chain, and a dash that no held-out {study.noun} reached it."
        ) + f" The {len(listed)} commonest of {len(result):,} are listed." * (
            len(listed) < len(result)
        )
        return [Table(self.title, columns, hint), Text(remark, "small")] if result else []


@dataclass(frozen=True)
class SplitStabilities(Analysis[Stability]):
    """Would these splits come back on another sample? Each is searched for in many resamples."""

    name, title = "stability", "How stable each split is"
    button = "Test the splits"

    def run(self, study: Study) -> Stability:
        return find_stability(study.data, study.runner)

    def run_protected(self, study: ProtectedStudy) -> Stability:
        found = study.source.result(self)
        return {
            **found,
            "splits": [row for row in found["splits"] if row["node"] in study.tree.order],
        }

    def obstacle(self, study: Study) -> Empty | None:
        return None if study.tree.order else Empty("No splits to test", "The tree has one segment.")

    def cost(self, study: Study) -> float:
        return super().cost(study) + resampling_work(study.tree) / RESAMPLING_SPEED

    def blocks(self, result: Stability, study: Study) -> list[Block]:
        tree, rows = study.tree, result["splits"]
        forks = [tree.nodes[row["node"]] for row in rows]
        names = [
            Cell(
                study.style.names[fork.id],
                note=" | ".join(branch_label(tree, child) for child in fork.children),
                link=study.link("tree", node=fork.id),
            )
            for fork in forks
        ]
        verdicts = [
            next(
                Cell(word, badge=tone) for least, word, tone in VERDICTS if row["same_cut"] >= least
            )
            for row in rows
        ]
        columns = [
            Column("Split", names),
            Column("Explains", [fork.gain / (tree.root.inertia or 1) for fork in forks], "share"),
            Column("Same attribute", [row["same_attribute"] for row in rows], "bar"),
            Column("Same cut too", [row["same_cut"] for row in rows], "bar"),
            Column("Verdict", verdicts),
            Column("Would do nearly as well", [_rivals(row["rivals"]) for row in rows]),
        ]
        hint = f"In {result['resamples']} resamples of the {result['resampled']}, "
        return [Table(self.title, columns, hint + "with the splits above it held fixed")]


def _rivals(rivals: list[Rival]) -> Cell:
    def with_figures(rival: Rival) -> str:
        gain, wins = rival["relative_gain"], rival["wins"]
        parts = [f"{percent(gain)} of the gain"] if gain is not None else []
        parts += [f"best in {percent(wins)}"] * bool(wins)
        return f"{rival['attribute']} ({', '.join(parts)})" if parts else rival["attribute"]

    first, *others = list(map(with_figures, rivals[:NAMED_RIVALS])) or ["Nothing"]
    more = len(rivals) - NAMED_RIVALS
    return Cell(first, note=", ".join(others) + f" and {more} more" * (more > 0))

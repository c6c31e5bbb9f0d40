"""Other models on a tree's own folds: ensembles, and the other way with uncertain values."""

from dataclasses import replace

from typing_extensions import TypedDict

from engine.analysis.segmented import TreeData
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.ensembles import EnsembleSettings, validate_ensemble
from engine.growth.prepare import prepare
from engine.settings import Approach
from engine.tree import Tree, TreeSettings
from engine.tree.ensemble import EnsembleKind
from engine.tree.scores import ScoresBySize, scores_by_size

# Every fold grows all of these, so they are few. Boosting of curves, which rewrites every curve
# for each tree, makes up for that with long steps.
BAGGING = EnsembleSettings("bagging", 8)
BAGGED_LEAVES = 64
CURVE_BOOSTING = EnsembleSettings("boosting", 10, 0.5)
CLASS_BOOSTING = EnsembleSettings("boosting", 20)


class EnsembleScore(TypedDict):
    kind: EnsembleKind
    trees: int
    # Held out: accuracy for classes, and otherwise the share of the variation explained.
    score: float
    importances: dict[str, float]


def ensembles_for(tree: Tree) -> tuple[EnsembleSettings, EnsembleSettings]:
    return BAGGING, CLASS_BOOSTING if tree.predicts_classes else CURVE_BOOSTING


def score_ensembles(data: TreeData, runner: Runner) -> list[EnsembleScore]:
    """Their trees have the sizes that suit an ensemble, whatever the size of this one."""
    settings = replace(_same_folds(data), leaves=None, depth=None)
    with runner.step(0.05):
        prepared = prepare(data.schema, data.shards, settings, runner)
    plans = ensembles_for(data.tree)
    scores: list[EnsembleScore] = []
    for index, plan in enumerate(plans):
        sized = replace(prepared.weighter.settings, leaves=BAGGED_LEAVES)
        weighter = replace(prepared.weighter, settings=sized)
        own = replace(prepared, weighter=weighter) if plan.kind == "bagging" else prepared
        with runner.step(1 / (len(plans) - index)):
            found = validate_ensemble(own, plan)
        score = found.score.accuracy if settings.predicts_classes else found.score.explained
        scores.append(
            EnsembleScore(
                kind=plan.kind, trees=plan.n_trees, score=score, importances=found.importances
            )
        )
    return scores


def uncertain_attributes(data: TreeData) -> list[str]:
    """Those that the tree may split on, even if it took their means."""
    declared = {attribute.name for attribute in data.schema.attributes if attribute.uncertainty}
    uncertain = declared | data.tree.settings.uncertain.keys()
    return [name for name in data.tree.attributes if name in uncertain]


def score_approaches(data: TreeData, runner: Runner) -> dict[Approach, ScoresBySize]:
    """The tree's own scores, and those of a fit that differs only in its approach."""
    if not uncertain_attributes(data):
        raise InputError("This tree has no uncertain attribute.")
    own = _same_folds(data)
    other = replace(own, approach="distribution" if own.approach == "average" else "average")
    fitted = fit_tree(data.schema, data.shards, other, runner.compute, runner.progress).tree
    return {own.approach: scores_by_size(data.tree), other.approach: scores_by_size(fitted)}


def _same_folds(data: TreeData) -> TreeSettings:
    """Folds follow from the rows, the attributes and the seed."""
    if data.tree.validation is None:
        raise InputError("This tree has no held-out score to compare with.")
    return replace(data.segmenter.tree.settings, use=tuple(data.tree.attributes), ignore=())

"""Accuracy of class trees and ensembles on public tables, beside scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks._real_data import real_data_folder
from benchmarks._timing import verdict
from engine import Bagging, Boosting, ClassTree
from engine.growth import fit_tree

N_TREES = 50
# The tables hold plain numbers, so each is given a Gaussian error of this share of its range.
ASSUMED_DEVIATION = 0.025


def peer_tree(max_depth: int | None = None) -> DecisionTreeClassifier:
    return DecisionTreeClassifier(criterion="entropy", max_depth=max_depth, random_state=0)


def distribution_based(X: pd.DataFrame) -> ClassTree:
    numbers = X.select_dtypes("number")
    deviations = ASSUMED_DEVIATION * (numbers.max() - numbers.min())
    return ClassTree(uncertain={name: {"gaussian": size} for name, size in deviations.items()})


OURS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "averaging": lambda X: ClassTree(approach="average"),
    "distribution": distribution_based,
    "bagged": lambda X: Bagging(ClassTree(approach="average"), N_TREES),
    "boosted": lambda X: Boosting(ClassTree(max_depth=3, approach="average"), N_TREES),
}
THEIRS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "sk tree": lambda X: peer_tree(),
    "sk bagging": lambda X: BaggingClassifier(peer_tree(), N_TREES, random_state=0),
    "sk AdaBoost": lambda X: AdaBoostClassifier(peer_tree(3), n_estimators=N_TREES, random_state=0),
}


def compare(
    name: str, X: pd.DataFrame, means: pd.DataFrame, y: pd.Series, folds: list[Any]
) -> dict[str, float]:
    """scikit-learn gets the means of the samples."""
    accuracies = {}
    for method, make in (OURS | THEIRS).items():
        table, right = X if method in OURS else means, []
        for training, scored in folds:
            model = make(table.iloc[training]).fit(table.iloc[training], y.iloc[training])
            right += list(model.predict(table.iloc[scored]) == y.iloc[scored])
        accuracies[method] = 100 * float(np.mean(right))
    print(f"{name:20}", *(f"{value:12.1f}" for value in accuracies.values()), flush=True)
    return accuracies


def vowels() -> None:
    """Each utterance's frames are samples of its twelve numbers. The split is the donors' own."""
    frames = pd.read_csv(real_data_folder() / "tables/japanese_vowels.csv")
    utterances = frames.groupby(["split", "utterance"])
    numbers = utterances[[name for name in frames if name.startswith("lpc")]]
    X, y = numbers.agg(list), utterances["class"].first()
    trains = (utterances["split"].first() == "train").to_numpy()
    found = compare("japanese_vowels", X, numbers.mean(), y, [(trains, ~trains)])
    spread, averaged = found["distribution"], found["averaging"]
    print(
        f"japanese_vowels from the samples: {spread:.1f}%, {spread - averaged:+.1f} over averaging",
        verdict(spread >= 88 and spread - averaged >= 4, "88% and +4"),
    )
    given = ClassTree(max_leaves=64).training(X[trains], y[trains], None, None, None)
    usage = fit_tree(given.schema, given.shards, given.settings).usage
    print(
        f"Its shortcuts leave {usage.evaluations / usage.cuts:.1%} of {usage.cuts:,} evaluations,",
        "bounds included (the paper: 2.7%)",
    )


def main() -> None:
    tables = sorted((real_data_folder() / "tables").glob("*.csv"))
    print(f"{'% right, five folds':20}", *(f"{method:>12}" for method in OURS | THEIRS))
    for path in tables:
        if path.stem != "japanese_vowels":
            X = pd.read_csv(path)
            y = X.pop("class")
            folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
            compare(path.stem, X, X, y, list(folds))
    vowels()


if __name__ == "__main__":
    main()

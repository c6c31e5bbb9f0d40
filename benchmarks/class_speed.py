"""A class tree of depth 4 with ten-fold validation, beside scikit-learn doing the same."""

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks._timing import best_of, verdict
from engine import ClassTree
from engine.backends.cores import available_cores


def race(n_rows: int) -> None:
    """Six continuous attributes, six with a few values, and six classes."""
    random = np.random.default_rng(0)
    X = np.hstack([random.random((n_rows, 6)), random.integers(0, 6, (n_rows, 6)) / 5])
    scores = np.sin(4 * X) @ random.normal(size=(12, 6)) + random.normal(size=(n_rows, 6))
    y = scores.argmax(axis=1)

    def peer() -> float:
        tree = DecisionTreeClassifier(criterion="entropy", max_depth=4).fit(X, y)
        return float(cross_val_score(tree, X, y, cv=10, n_jobs=available_cores()).mean())

    ours, tree = best_of(3, lambda: ClassTree(max_depth=4, validate=True).fit(X, y))
    theirs, accuracy = best_of(1 if n_rows > 200_000 else 2, peer)
    print(
        f"{n_rows:,} rows x 12: {ours:.2f} s, scikit-learn {theirs:.1f} s, {theirs / ours:.1f}x",
        verdict(theirs / ours >= 2, "2x"),
        f"\n  held-out accuracy {tree.accuracy_heldout_:.4f}, scikit-learn {accuracy:.4f}",
        flush=True,
    )


def main() -> None:
    race(108_000)
    race(1_000_000)


if __name__ == "__main__":
    main()

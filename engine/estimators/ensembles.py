"""Bagging and boosting as estimators, of either kind of tree."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from engine.analysis.privacy.model_files import Withheld
from engine.errors import InputError
from engine.estimators.base import Estimator
from engine.estimators.class_tree import ClassTree
from engine.estimators.curve_tree import CurveTree
from engine.estimators.rows import ByRow
from engine.estimators.spark_predictions import spark_column
from engine.growth.ensembles import EnsembleSettings, fit_ensemble
from engine.jit import Array
from engine.tree.ensemble import Ensemble, EnsembleKind
from engine.tree.storage import load_ensemble, save_ensemble

Base = CurveTree | ClassTree


@dataclass(eq=False, repr=False)
class TreeEnsemble(Estimator):
    kind: ClassVar[EnsembleKind]
    estimator: Base
    n_trees: int = 50

    @property
    def is_classifier(self) -> bool:  # type: ignore[override]
        return isinstance(self.estimator, ClassTree)

    @property
    def classes_(self) -> Array:
        if not isinstance(self.estimator_, ClassTree):
            raise AttributeError("An ensemble of curve trees has no classes.")
        return self.estimator_.classes_

    def fit(
        self,
        X: Any,
        Y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        if not isinstance(self.estimator, Base):
            raise InputError(f"{type(self).__name__} takes a CurveTree or a ClassTree.")
        plan = EnsembleSettings(self.kind, self.n_trees, getattr(self, "learning_rate", None))
        base = type(self.estimator)(**self.estimator.get_params())
        with base.prepared(X, Y, ByRow(sample_weight, groups, dates)) as given:
            ensemble = fit_ensemble(given.schema, given.shards, given.settings, plan, given.compute)
            withheld = Withheld.find(ensemble, given.schema, given.shards, given.compute)
        settings = replace(ensemble.settings, columns=tuple(given.columns))
        base.remember(ensemble.schema, settings)
        return self._adopt(replace(ensemble, settings=settings), base, withheld)

    @spark_column("prediction")
    def predict(self, X: Any) -> Array:
        """Classes; or curves, in the unit that the trees' `scale` sets."""
        vectors = self._vectors(X)
        return self.classes_[vectors.argmax(axis=1)] if self.is_classifier else vectors

    @spark_column("probability")
    def predict_proba(self, X: Any) -> Array:
        """The trees' mean mix of classes; for boosting, each class's share of the vote."""
        if not self.is_classifier:
            raise InputError("Only an ensemble of class trees gives probabilities.")
        return self._vectors(X)

    def score(self, X: Any, Y: Any = None, sample_weight: Any = None, groups: Any = None) -> float:
        """The accuracy, or the share explained."""
        self.check_fitted("ensemble_")
        return self.estimator_.score_model(self.ensemble_, X, Y, ByRow(sample_weight, groups))

    def save(self, path: str | Path, customer_data: bool = False) -> None:
        """Leaves out what a single tree's `save` leaves out."""
        self.check_fitted("ensemble_")
        ensemble = self.ensemble_
        save_ensemble(ensemble if customer_data else self._withheld.from_ensemble(ensemble), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        ensemble = load_ensemble(path)
        if ensemble.kind != cls.kind:
            raise InputError(f"{path} was made by {ensemble.kind}, not by {cls.kind}.")
        kind_of_tree = ClassTree if ensemble.settings.predicts_classes else CurveTree
        base = kind_of_tree.with_settings(ensemble.schema, ensemble.settings, str(path))
        # The file does not say how many meters there were.
        withheld = Withheld(ensemble.schema, sys.maxsize)
        return cls(base, len(ensemble.members))._adopt(ensemble, base, withheld)

    def _adopt(self, ensemble: Ensemble, base: Base, withheld: Withheld) -> Self:
        self.ensemble_, self.estimator_, self._withheld = ensemble, base, withheld
        self.importances_ = ensemble.importances()
        self.feature_names_in_, self.n_features_in_ = base.feature_names_in_, base.n_features_in_
        return self

    def _vectors(self, X: Any) -> Array:
        self.check_fitted("ensemble_")
        shards = self.estimator_.inputs(X)
        return np.vstack([self.ensemble_.predict(shard.load()) for shard in shards])


class Bagging(TreeEnsemble):
    """The mean of trees that are grown, in shared passes, on meters drawn with replacement."""

    kind = "bagging"


@dataclass(eq=False, repr=False)
class Boosting(TreeEnsemble):
    """Trees that each mend what those before them got wrong."""

    kind = "boosting"
    learning_rate: float | None = None

"""What a tree is asked to explain. Where and how it is computed never changes the result."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from engine.dataset.bands import banded
from engine.dataset.schema import Attribute, Band, CurveScale, Uncertainty

TreeQuestion = Literal["days", "customers"]
Criterion = Literal["entropy", "gain_ratio", "gini"]
Approach = Literal["distribution", "average"]

DEFAULT_MIN_METERS = 5


@dataclass(frozen=True)
class RowFilter:
    """The rows that a tree is about. The empty filter keeps all of them."""

    first_date: date | None = None
    last_date: date | None = None
    # The levels to keep, by attribute.
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    meters: tuple[str, ...] = ()
    excluded_meters: tuple[str, ...] = ()
    # Set when the two lists of ids were taken out, as they are from every tree file.
    meters_withheld: bool = False


@dataclass(frozen=True)
class TreeSettings:
    # With neither, validation chooses the size.
    leaves: int | None = None
    depth: int | None = None
    # None takes the dataset's default. A fitted tree holds the value that was used.
    scale: CurveScale | None = None
    # None is 5, or 1 where the data is not personal. A fitted tree holds the value that was used.
    min_meters: int | None = None
    folds: int = 5
    # "customers" splits only on attributes that are constant for each meter.
    question: TreeQuestion = "days"
    # Only these attributes, even ones left out by default; when empty, the dataset's defaults.
    use: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rows: RowFilter = field(default_factory=RowFilter)
    use_weights: bool = True
    near_empty_steer: bool = False
    bins: int = 64
    seed: int = 0
    # Numbers to cut at the user's own edges, by attribute; the target may be among them.
    bands: dict[str, tuple[Band, ...]] = field(default_factory=dict)
    # A child for each level or band, instead of two.
    multiway: bool = False
    # Adds to what the dataset declares.
    uncertain: dict[str, Uncertainty] = field(default_factory=dict)
    approach: Approach = "distribution"
    # What a class tree predicts: an attribute, or one of LOAD_TARGETS. Empty for a curve tree.
    target: str = ""
    criterion: Criterion = "entropy"
    # A fitted class tree holds the classes that it found.
    classes: tuple[str, ...] = ()

    @property
    def predicts_classes(self) -> bool:
        """True for a class tree, False for a curve tree."""
        return bool(self.target)

    @property
    def target_attribute(self) -> Attribute:
        """Its levels are the classes, unless it has bands: some of those may not be classes."""
        if self.target in self.bands:
            return banded(Attribute(self.target), self.bands[self.target])
        return Attribute(self.target, "category", self.classes)

"""Which rows a tree is about, how much each counts, and what its curve is divided by."""

import weakref
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.backends.base import MergingPass
from engine.dataset import Attribute, Shard, ShardSource
from engine.dataset.columns import MISSING, UNSEEN
from engine.dataset.targets import target_values
from engine.errors import InputError
from engine.intrinsics import zeros
from engine.jit import Array, check_shape, frozen, summing_kernel
from engine.tree import FittedSettings, RowFilter

# A meter (or day) is near-empty if its load is below EMPTY_SHARE of the typical one. It also is
# below LOW_SHARE, if its root mean square is SPIKY_RATIO times its mean: scaling would blow up its
# few spikes.
EMPTY_SHARE = 0.02
LOW_SHARE = 0.25
SPIKY_RATIO = 2.0

STEPS_AN_OCTAVE = 8
OCTAVES = 128

# The load levels of a shard's meters, by the shard's id and for as long as it is in memory. Most
# passes ask for them, and each would read all the curves once more.
_LEVELS: dict[int, tuple[Array, Array]] = {}


@dataclass(frozen=True)
class WeightedRows:
    # The curves or, for a class tree, the one-hot classes.
    vectors: Array
    # Whether each row passes the filter, and so is assigned, counted and shown.
    kept: Array
    # Whether it is also trained on: it has weight, is not blank and is not near-empty.
    in_training: Array
    near_empty: Array
    # None if every weight is 1.
    weights: Array | None
    # The float32 factor that turns each curve into what the tree explains. None for kW.
    factors: Array | None
    # For standard profiles, the mean load of each row's meter. Otherwise None.
    sizes: Array | None = None

    @property
    def all_weights(self) -> Array:
        return np.ones(len(self.kept)) if self.weights is None else self.weights

    @property
    def fit_weights(self) -> Array | None:
        """The weights of what the tree explains. Figures in kW take `weights` alone."""
        return self.weights if self.sizes is None else self.all_weights * self.sizes

    @property
    def all_fit_weights(self) -> Array:
        return self.all_weights if self.sizes is None else self.all_weights * self.sizes


@dataclass(frozen=True)
class RowWeighter:
    settings: FittedSettings
    typical_kw: float = 0.0
    # False once it is known that no curve is blank, which saves looking.
    has_blanks: bool = True

    def weigh(self, shard: Shard) -> WeightedRows:
        kept = passes_filter(self.settings.rows, shard)
        in_training = kept.copy()
        weights = shard.weights if self.settings.use_weights else None
        if weights is not None:
            if not (np.isfinite(weights) & (weights >= 0)).all():
                raise InputError("Weights must be finite and not negative.")
            weights = weights.astype(np.float64, copy=False)
            in_training &= weights > 0
        if self.settings.predicts_classes:
            classes = class_codes(self.settings, shard)
            one_hot = (classes[:, None] == np.arange(len(self.settings.classes))).astype(np.float32)
            return WeightedRows(
                one_hot, kept, in_training & (classes >= 0), np.zeros_like(kept), weights, None
            )
        assert shard.curves is not None
        if self.has_blanks:
            suspects = np.flatnonzero(np.isnan(shard.curves[:, 0]))
            in_training[suspects[np.isnan(shard.curves[suspects]).all(axis=1)]] = False
        if self.settings.scale == "none":
            return WeightedRows(shard.curves, kept, in_training, np.zeros_like(kept), weights, None)

        level, root_mean_square, n_rows = self.load_levels(shard, kept)
        factors = np.divide(1, level, out=np.zeros_like(level), where=level > 1e-30)
        near_empty = self._is_near_empty(level, root_mean_square).repeat(n_rows) & kept
        if not self.settings.near_empty_steer:
            in_training &= ~near_empty
        by_row = factors.astype(np.float32).repeat(n_rows)
        sizes = _rounded(level).repeat(n_rows) if self.settings.question == "profiles" else None
        return WeightedRows(shard.curves, kept, in_training, near_empty, weights, by_row, sizes)

    def counted(self, shard: Shard, rows: WeightedRows) -> Array:
        """Whether each row counts towards `min_meters`. A near-empty meter hides nobody."""
        near_empty = rows.near_empty
        if self.settings.scale == "none" and self.typical_kw:
            level, root_mean_square, n_rows = self.load_levels(shard, rows.kept)
            near_empty = self._is_near_empty(level, root_mean_square).repeat(n_rows)
        counted: Array = rows.in_training & ~near_empty
        return counted

    def _is_near_empty(self, level: Array, root_mean_square: Array) -> Array:
        is_low, is_spiky = (
            level < LOW_SHARE * self.typical_kw,
            root_mean_square > SPIKY_RATIO * level,
        )
        near_empty: Array = (level <= EMPTY_SHARE * self.typical_kw) | (is_low & is_spiky)
        return near_empty

    def load_levels(self, shard: Shard, kept: Array) -> tuple[Array, Array, Array]:
        """For each meter (or day): mean absolute kW, root mean square kW, and number of rows."""
        assert shard.curves is not None
        check_shape("curves", shard.curves, len(kept), shard.curves.shape[-1])
        by_meter, curves = self.settings.scale != "day", frozen(shard.curves)
        starts = shard.meter_starts() if by_meter else np.arange(shard.n_rows + 1)
        is_whole = by_meter and shard.meters is not None and kept.all()
        levels = _LEVELS.get(id(shard)) if is_whole else None
        if levels is None:
            levels = _load_levels(curves, kept, starts)
            if is_whole:
                _LEVELS[id(shard)] = levels
                weakref.finalize(shard, _LEVELS.pop, id(shard), None)
        refuse_infinite(levels[0])
        return *levels, np.diff(starts)

    def with_typical_load(self, counts: Array) -> "RowWeighter":
        """Take the median from the histogram that `CountLoadLevels` made."""
        step = np.searchsorted(counts.cumsum(), counts.sum() / 2)
        typical = 2.0 ** ((step + 0.5) / STEPS_AN_OCTAVE - OCTAVES / 2) if counts.any() else 0.0
        return replace(self, typical_kw=float(typical))


@dataclass(frozen=True)
class CountLoadLevels(MergingPass):
    """A histogram of the meters' (or days') loads, on a log scale."""

    weighter: RowWeighter
    stage = "Sizing up the meters"

    def start(self) -> Array:
        return np.zeros(OCTAVES * STEPS_AN_OCTAVE, np.int64)

    def add(self, counts: Array, source: ShardSource) -> None:
        shard = source.load()
        kept = passes_filter(self.weighter.settings.rows, shard)
        level = self.weighter.load_levels(shard, kept)[0]
        steps = (np.log2(level[level > 0]) + OCTAVES / 2) * STEPS_AN_OCTAVE
        counts += np.bincount(steps.clip(0, len(counts) - 1).astype(int), minlength=len(counts))


def _rounded(loads: Array) -> Array:
    """To steps of 9%. An exact total of loads, less the slots on show, would give a hidden slot."""
    steps = np.round(np.log2(loads.clip(min=1e-30)) * STEPS_AN_OCTAVE)
    return np.asarray(2 ** (steps / STEPS_AN_OCTAVE))


def class_codes(settings: FittedSettings, shard: Shard) -> Array:
    """Each row's position among the classes; negative where it has none of them."""
    target = settings.target_attribute
    position = {name: index for index, name in enumerate(settings.classes)}
    positions = [*(position.get(level, UNSEEN) for level in target.levels), UNSEEN, MISSING]
    codes: Array = np.array(positions).take(target_values(shard, target))
    return codes


def passes_filter(rows: RowFilter, shard: Shard) -> Array:
    """A meter without habits passes no filter, since any segment for it would be a guess."""
    kept = np.ones(shard.n_rows, bool) if shard.has_habits is None else shard.has_habits.copy()
    if rows.first_date and shard.dates is not None:
        kept &= shard.dates >= np.datetime64(rows.first_date)
    if rows.last_date and shard.dates is not None:
        kept &= shard.dates <= np.datetime64(rows.last_date)
    for name, levels in rows.levels.items():
        kept &= shard.column(Attribute(name, "category", levels)) >= 0
    if rows.meters:
        kept &= _is_listed(shard, rows.meters)
    if rows.excluded_meters:
        kept &= ~_is_listed(shard, rows.excluded_meters)
    return kept


def refuse_infinite(values: Array) -> None:
    if np.isinf(values).any():
        raise InputError("The curves hold an infinite value. Mark missing points as NaN.")


def _is_listed(shard: Shard, meters: tuple[str, ...]) -> Array:
    assert shard.meters is not None
    listed = pc.is_in(shard.meters.dictionary.cast(pa.string()), pa.array(meters, pa.string()))
    flags: Array = listed.take(shard.meters.indices).to_numpy(zero_copy_only=False)
    return flags


@summing_kernel
def _load_levels(curves: Array, kept: Array, starts: Array) -> tuple[Array, Array]:
    level = zeros(len(starts) - 1, np.float64)
    root_mean_square = zeros(len(starts) - 1, np.float64)
    for unit in range(len(level)):
        total = squares = 0.0
        count = 0
        for row in range(starts[unit], starts[unit + 1]):
            if kept[row]:
                for slot in range(curves.shape[1]):
                    value = np.float64(curves[np.uint64(row), slot])
                    known = value == value
                    size = abs(value) if known else 0.0
                    total += size
                    squares += size * size
                    count += known
        if count:
            level[unit] = total / count
            root_mean_square[unit] = np.sqrt(squares / count)
    return level, root_mean_square

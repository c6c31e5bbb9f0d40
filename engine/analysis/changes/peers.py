"""What similar meters did on each day, learnt from a sample of bounded size."""

from dataclasses import dataclass

import numpy as np

from engine.analysis.changes.hours import HOURS, MeterHours, Span, day_mean, from_each_day, zeroed
from engine.jit import Array

# The first hour and the length of each window. The first 24 are the short ones, in order.
WINDOWS = [
    *((start, 2) for start in range(HOURS)),
    *((start, length) for length in (4, 8) for start in range(0, HOURS, 2)),
    (0, HOURS),
]
IN_WINDOW = np.array(
    [
        [((hour - start) % HOURS < length) / length for start, length in WINDOWS]
        for hour in range(HOURS)
    ],
    np.float32,
)
PEERS, FEWEST_PEERS = 25, 4
# A level is like a logarithm of the load above this share of the meter's mean, and linear below it.
KNEE = 0.05
# A meter counts as at least this share of the median one, so that a flicker is no change.
LEAST_SIZE, LEAST_KW = 0.05, 1e-3
# Without peers, nothing tells what the weather did. It is taken to move a level by about this.
WEATHER_ALONE = 0.2
# A meter may be silent for as long as this share of the gaps that ended.
USUAL_GAPS = 0.95


@dataclass(frozen=True, eq=False)
class Levels:
    """Some meters' load, on a scale on which large and small ones vary alike."""

    # Each meter's mean kW in the past.
    sizes: Array
    # (meters, days, windows): the levels, and how far they are from the meter's usual ones.
    levels: Array
    moves: Array

    @classmethod
    def of(cls, kw: Array, span: Span, least_kw: float) -> "Levels":
        sizes = mean_kw(kw[:, : span.before]).clip(min=least_kw)
        by_day = kw.reshape(-1, HOURS)
        windows = zeroed(by_day) @ IN_WINDOW
        gappy = np.isnan(by_day).any(axis=1)
        windows[gappy] += np.where(np.isnan(by_day[gappy]) @ IN_WINDOW, np.nan, 0)
        levels = np.arcsinh(windows.reshape(*kw.shape[:2], -1) / (KNEE * sizes[:, None, None]))
        return cls(sizes, levels, levels - span.usual(levels))

    def traits(self, span: Span) -> Array:
        """Meters are alike if their shape, its unsteadiness, their days and their size were."""
        levels, moves = self.levels[:, : span.before], self.moves[:, : span.before]
        shape, unsteadiness = day_mean(levels[..., :HOURS:2]), day_mean(moves[..., :HOURS:2] ** 2)
        parts = [shape[:, 0], np.sqrt(unsteadiness[:, 0]), 2 * moves[..., -1]]
        parts.append(0.15 * np.log(self.sizes)[:, None])
        return zeroed(np.hstack([part / np.sqrt(part.shape[1]) for part in parts]))


@dataclass(frozen=True, eq=False)
class Peers:
    """Any meter takes the peers of the sampled meter that is most like it."""

    span: Span
    least_kw: float
    traits: Array
    # (sampled meters, days, windows): the median move of each one's peers.
    moves: Array
    # From each day after the past to the last: how much the peers' mean moves differ.
    spreads: Array
    # The days on which most meters were read. On any other, a file is late and no meter is silent.
    is_read: Array
    usual_gap: int

    @classmethod
    def of(cls, sample: MeterHours, span: Span) -> "Peers":
        least_kw = max(
            LEAST_KW, LEAST_SIZE * float(np.median(mean_kw(sample.kw[:, : span.before])))
        )
        own = Levels.of(sample.kw, span, least_kw)
        traits, after = own.traits(span), own.moves[:, span.before :]
        moves, spreads = np.zeros_like(own.moves), np.full_like(after, WEATHER_ALONE)
        if len(traits) > FEWEST_PEERS:
            distances = _distances(traits, traits)
            np.fill_diagonal(distances, np.inf)
            nearest = distances.argsort(axis=1, kind="stable")[:, : min(PEERS, len(traits) - 1)]
            counts = from_each_day(~np.isnan(after))
            means = from_each_day(zeroed(after)) / np.where(counts, counts, np.nan)
            for meter, others in enumerate(nearest):
                moves[meter] = zeroed(_quartiles(own.moves[others], (2,))[0])
                low, high = _quartiles(means[others], (1, 3))
                spreads[meter] = np.nan_to_num((high - low) / 1.35, nan=WEATHER_ALONE)
        has_readings = sample.has_readings
        is_read = has_readings.mean(axis=0) >= 0.5
        gaps = np.concatenate(
            [np.diff(np.flatnonzero(days)) - 1 for days in has_readings[:, is_read]]
        )
        usual_gap = int(np.quantile(gaps[gaps > 0], USUAL_GAPS)) if gaps.any() else 0
        return cls(span, least_kw, traits, moves, spreads, is_read, usual_gap)

    @property
    def are_enough(self) -> bool:
        return len(self.traits) > FEWEST_PEERS

    def like(self, own: Levels) -> Array:
        nearest: Array = _distances(own.traits(self.span), self.traits).argmin(axis=1)
        return nearest


def mean_kw(kw: Array) -> Array:
    """Of each meter, whichever way the energy flows."""
    return day_mean(np.abs(kw).reshape(len(kw), -1))[:, 0]


def _distances(traits: Array, others: Array) -> Array:
    """Squared distances, less a term that is the same along each row."""
    traits, others = traits.astype(float), others.astype(float)
    found: Array = (others**2).sum(axis=1) - 2 * traits @ others.T
    return found


def _quartiles(values: Array, which: tuple[int, ...]) -> list[Array]:
    """Along the first axis, of the known values. NaN where too few are known."""
    ordered = np.sort(values.reshape(len(values), -1).T.copy())
    counts = (~np.isnan(values)).sum(axis=0).ravel()
    starts, last = np.arange(0, ordered.size, len(values)), (counts - 1).clip(0)

    def quartile(number: int) -> Array:
        below, above = last * number // 4, -(-last * number // 4)
        middle = (ordered.take(starts + below) + ordered.take(starts + above)) / 2
        return np.where(counts >= FEWEST_PEERS - 1, middle, np.nan).reshape(values.shape[1:])

    return list(map(quartile, which))

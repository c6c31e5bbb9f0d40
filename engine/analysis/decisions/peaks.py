"""The joint peak of new connections: draw real meters, add them on the same dates, and repeat."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.decisions.peak_pool import Pools
from engine.backends.cores import available_cores
from engine.dataset import Schema
from engine.errors import InputError
from engine.jit import Array, kernel

# A larger group's peak varies less, so the same precision takes fewer draws.
DRAWN_METERS, LEAST_DRAWS, MOST_DRAWS = 50_000, 400, 5000
CURVE_DRAWS = {1: 200, 2: 200, 5: 200, 10: 200, 20: 200, 50: 100, 100: 50, 200: 40, 500: 30}
# A date is passed over if a draw would have to stray this many deviations to peak on it.
DEVIATIONS = 4

# The number of connections, by node.
Mix = Mapping[int, int]


class MixPart(TypedDict):
    node: int
    connections: int
    # Its mean load on the day of the peak, over the draws that peak near P90.
    day_kw: list[float | None]
    at_peak_kw: float


class Diversity(TypedDict):
    """The peak in kW a customer, for groups of each size in the mix's proportions."""

    customers: list[int]
    mean_kw: list[float]
    p90_kw: list[float]


class MixPeak(TypedDict):
    connections: int
    draws: int
    p10_kw: float
    p50_kw: float
    p90_kw: float
    # The commonest time of day, and the date that `day_kw` shows, with their shares of the draws.
    peak_time: str
    peak_time_share: float
    peak_date: str
    peak_date_share: float
    parts: list[MixPart]
    diversity: Diversity
    # The share of draws above the rating, and the mean hours above it in those draws.
    chance_over: float | None
    hours_over: float | None


class PoolFacts(TypedDict):
    node: int
    meters: int
    drawn_from: int
    # What the meters count for, given their weights.
    effective_meters: float
    filled_share: float


class DesignPeaks(MixPeak):
    versus: MixPeak | None
    pools: list[PoolFacts]
    first_date: str
    last_date: str
    dates: int
    # The share of the time at which too few meters were read.
    time_left_out: float
    coldest_date: str | None
    coldest_degrees: float | None


@dataclass(frozen=True, eq=False)
class Draws:
    # By node, (draws, meters): how often each meter was drawn.
    counts: dict[int, Array]
    peaks: Array
    days: Array
    slots: Array
    slots_over: Array


def design_peaks(
    pools: Pools, schema: Schema, mixes: Sequence[Mix], rating: float | None = None
) -> DesignPeaks:
    """For one mix or two. Both rest on the same times."""
    usable = np.all([pool.is_read for pool in pools.by_node.values()], axis=0)
    if not usable.any():
        raise InputError("There is no time at which enough meters of all these segments were read.")
    first, *second = (_describe(pools, usable, schema, mix, rating) for mix in mixes)
    used = usable.any(axis=1)
    dates, degrees = pools.dates[used], pools.temperatures[used]
    coldest = None if np.isnan(degrees).all() else np.nanargmin(degrees)
    return {
        **first,
        "versus": second[0] if second else None,
        "pools": [
            {
                "node": pool.node,
                "meters": pool.n_meters,
                "drawn_from": len(pool.chances),
                "effective_meters": float(1 / (pool.chances**2).sum()),
                "filled_share": pool.filled_share,
            }
            for pool in pools.by_node.values()
        ],
        "first_date": str(dates[0]),
        "last_date": str(dates[-1] + 6 * (schema.period == "week")),
        "dates": len(dates) * (7 if schema.period == "week" else 1),
        "time_left_out": float(1 - usable.mean()),
        "coldest_date": None if coldest is None else str(dates[coldest]),
        "coldest_degrees": None if coldest is None else float(degrees[coldest]),
    }


def _describe(
    pools: Pools, usable: Array, schema: Schema, mix: Mix, rating: float | None
) -> MixPeak:
    total, numbers = sum(mix.values()), np.array([*mix.values()])
    n_draws = int(np.clip(DRAWN_METERS // total, LEAST_DRAWS, MOST_DRAWS))

    def of_size(size: int) -> tuple[float, float]:
        sizes = np.random.default_rng(size).multinomial(size, numbers / total, CURVE_DRAWS[size])
        peaks = _draw(pools, usable, dict(zip(mix, sizes.T, strict=True))).peaks
        return float(peaks.mean() / size), float(np.percentile(peaks, 90) / size)

    with ThreadPoolExecutor(available_cores()) as threads:
        sizes = {node: np.full(n_draws, number) for node, number in mix.items()}
        main = threads.submit(_draw, pools, usable, sizes, rating)
        means, highs = map(list, zip(*threads.map(of_size, CURVE_DRAWS), strict=True))
    draws = main.result()
    quantiles = np.percentile(draws.peaks, [10, 50, 90])

    # The day that is shown is the commonest among the draws that a design would be made for.
    near = draws.peaks.argsort(kind="stable")[n_draws * 89 // 100 : n_draws * 91 // 100]
    day, slot = divmod(_commonest((draws.days * schema.points + draws.slots)[near]), schema.points)
    shown = near[(draws.days[near] == day) & (draws.slots[near] == slot)]
    loads = {
        node: draws.counts[node][shown].mean(axis=0) @ pools.by_node[node].loads[day]
        for node in mix
    }
    hours, usual = (schema.step_minutes or 0) / 60, _commonest(draws.slots)
    over = draws.slots_over[draws.slots_over > 0]
    return {
        "connections": total,
        "draws": n_draws,
        "p10_kw": float(quantiles[0]),
        "p50_kw": float(quantiles[1]),
        "p90_kw": float(quantiles[2]),
        "peak_time": schema.slot_labels()[usual],
        "peak_time_share": float((draws.slots == usual).mean()),
        "peak_date": str(pools.dates[day]),
        "peak_date_share": float((draws.days == day).mean()),
        "parts": [
            {
                "node": node,
                "connections": mix[node],
                "day_kw": [float(x) if ok else None for x, ok in zip(kw, usable[day], strict=True)],
                "at_peak_kw": float(kw[slot]),
            }
            for node, kw in loads.items()
        ],
        "diversity": {"customers": [*CURVE_DRAWS], "mean_kw": means, "p90_kw": highs},
        "chance_over": None if rating is None else len(over) / n_draws,
        "hours_over": float(over.mean() * hours) if len(over) else None,
    }


def _commonest(values: Array) -> int:
    return int(np.bincount(values).argmax())


def _draw(
    pools: Pools, usable: Array, sizes: dict[int, Array], rating: float | None = None
) -> Draws:
    """`sizes` gives, by node, the number of its meters in each draw."""
    used = [pools.by_node[node] for node in sizes]
    counts = {pool.node: _counts(pool.node, sizes[pool.node], pool.chances) for pool in used}
    n_draws, limit = len(sizes[used[0].node]), np.inf if rating is None else rating
    mean = sum(sizes[pool.node].mean() * pool.mean for pool in used)
    spread = DEVIATIONS * np.sqrt(
        sum(
            sizes[pool.node].mean() * pool.variance + sizes[pool.node].var() * pool.mean**2
            for pool in used
        )
    )
    # One huge meter takes a sum further than its deviation suggests.
    most = mean + spread + np.max([pool.highest for pool in used], axis=0)
    possible = usable & (most >= min((mean - spread)[usable].max(), limit))
    drawn: list[tuple[Array, Array, Array]] = []
    for pool in used:
        which, meters = counts[pool.node].nonzero()
        times = counts[pool.node][which, meters].astype(np.float32)
        drawn.append((which.searchsorted(np.arange(n_draws + 1)), meters.astype(np.uint32), times))
    peaks = np.full(n_draws, -np.inf)
    days, slots, over = np.zeros((3, n_draws), int)
    sums = np.empty((n_draws, usable.shape[1]), np.float32)
    for day in np.flatnonzero(possible.any(axis=1)).tolist():
        sums[:] = np.where(usable[day], 0, -np.inf)
        for pool, (starts, meters, times) in zip(used, drawn, strict=True):
            _add_meters(sums, pool.loads[day], starts, meters, times)
        _keep_peaks(sums, day, limit, peaks, days, slots, over)
    return Draws(counts, peaks, days, slots, over)


def _counts(node: int, sizes: Array, chances: Array) -> Array:
    """The seed is the segment's, so the same question always draws the same meters."""
    random = np.random.default_rng(node)
    if sizes.max() > len(chances):
        return random.multinomial(sizes, chances)
    counts = np.zeros((len(sizes), len(chances)), np.uint16)
    meters = random.choice(len(chances), sizes.sum(), p=chances)
    np.add.at(counts, (np.arange(len(sizes)).repeat(sizes), meters), np.uint16(1))
    return counts


@kernel
def _add_meters(sums: Array, loads: Array, starts: Array, meters: Array, times: Array) -> None:
    for draw in range(len(sums)):
        own, at, end = sums[draw], starts[draw], starts[draw + 1]
        # Four meters at a time spare three of four trips of the sum to memory.
        while at + 4 <= end:
            a, b = loads[meters[at]], loads[meters[at + 1]]
            c, d = loads[meters[at + 2]], loads[meters[at + 3]]
            p, q, r, s = times[at], times[at + 1], times[at + 2], times[at + 3]
            for slot in range(len(own)):
                own[slot] += (p * a[slot] + q * b[slot]) + (r * c[slot] + s * d[slot])
            at += 4
        for rest in range(at, end):
            a, p = loads[meters[rest]], times[rest]
            for slot in range(len(own)):
                own[slot] += p * a[slot]


@kernel
def _keep_peaks(
    sums: Array, day: int, rating: float, peaks: Array, days: Array, slots: Array, over: Array
) -> None:
    for draw in range(len(sums)):
        own, peak, higher, above = sums[draw], peaks[draw], 0, 0
        for slot in range(len(own)):
            higher += own[slot] > peak
            above += own[slot] > rating
        over[draw] += above
        if higher:
            slots[draw], days[draw] = own.argmax(), day
            peaks[draw] = own[slots[draw]]

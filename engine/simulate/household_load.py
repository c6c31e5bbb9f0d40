"""What one simulated home draws from the grid: a sum of appliances, less its solar panels."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from engine.jit import Array

POINTS = 48
HOURS_A_POINT = 24 / POINTS
HOURS = (np.arange(POINTS) + 0.5) * HOURS_A_POINT

HEATING = GAS, HEAT_PUMP, STORAGE = ("gas", "heat pump", "storage heaters")
TARIFFS = FLAT, NIGHT_RATE = ("flat rate", "night rate")


@dataclass(frozen=True)
class Home:
    heating: str
    tariff: str
    occupants: int
    electric_car: bool
    solar_panels: bool
    floor_area: float


@dataclass(frozen=True)
class SimulatedDays:
    """What all homes share. Each array has one row a date."""

    temperature: Array
    sunshine_hours: Array
    day_off: Array
    # (dates, points): a panel's output as a share of its peak.
    sunlight: Array


def draw_home(random: Generator) -> Home:
    """Attributes go together as they do in real towns: storage heaters in flats, cars at houses."""
    heating = str(random.choice(HEATING, p=(0.62, 0.22, 0.16)))
    typical_area = {GAS: 90, HEAT_PUMP: 110, STORAGE: 65}[heating]
    area = float(np.clip(round(random.lognormal(np.log(typical_area), 0.3)), 30, 260))
    car = random.random() < np.interp(area, (40, 160), (0.08, 0.4))
    night_rate = random.random() < (0.92 if heating == STORAGE else 0.55 if car else 0.12)
    return Home(
        heating=heating,
        tariff=NIGHT_RATE if night_rate else FLAT,
        occupants=1 + int(random.binomial(5, np.interp(area, (30, 180), (0.1, 0.5)))),
        electric_car=bool(car),
        solar_panels=bool(random.random() < np.interp(area, (40, 160), (0.08, 0.42))),
        floor_area=area,
    )


def draw_days(dates: Array, random: Generator) -> SimulatedDays:
    day_of_year = (dates - dates.astype("datetime64[Y]")).astype(int)
    summer = -np.cos(2 * np.pi * (day_of_year + 10) / 365)
    # The air lags the sun by a month.
    warmth = -np.cos(2 * np.pi * (day_of_year - 20) / 365)
    daylight = 12.2 + 4.3 * summer
    clear = 1 / (1 + np.exp(0.6 - 0.4 * summer - 1.5 * _spells(len(dates), 2, random)))
    from_noon = (HOURS - 12.6 - 0.5 * summer[:, None]) / daylight[:, None]
    arc = np.cos(np.pi * from_noon.clip(-0.5, 0.5)).clip(0) ** 1.5
    return SimulatedDays(
        temperature=(10.5 + 7.5 * warmth + 2.8 * _spells(len(dates), 5, random)).round(1),
        sunshine_hours=(0.9 * daylight * clear).round(1),
        day_off=~np.is_busday(dates),
        sunlight=arc * ((0.62 + 0.26 * summer) * (0.2 + 0.8 * clear))[:, None],
    )


def simulate_load(home: Home, days: SimulatedDays, random: Generator) -> Array:
    """(dates, points) mean kW taken from the grid. What the panels export is not metered."""
    present = ~random_runs(len(days.day_off), a_year=2, mean_length=6, random=random)[:, None]
    load = random.uniform(0.07, 0.16) + 0.0005 * home.floor_area
    load = load + present * _appliances(home, days, random)
    load += np.where(present, 1, 0.4) * _heating(home, days, random)
    if home.electric_car:
        load += present * _car(home, days, random)
    load *= random.uniform(0.88, 1.12, load.shape)
    if home.solar_panels:
        load -= random.uniform(1.5, 4) * days.sunlight * random.uniform(0.6, 1.2, load.shape)
    metered: Array = np.maximum(load, 0).round(3)
    return metered


def random_runs(n_days: int, a_year: float, mean_length: float, random: Generator) -> Array:
    """True on a few runs of days."""
    chosen = np.zeros(n_days, bool)
    for start in random.integers(n_days, size=random.poisson(a_year * n_days / 365)):
        chosen[start : start + random.geometric(1 / mean_length)] = True
    return chosen


def _appliances(home: Home, days: SimulatedDays, random: Generator) -> Array:
    rising, dinner = random.normal(7.1, 0.5), random.normal(18.4, 0.6)
    evening = 0.5 * _peak(dinner, 1.2) + 0.3 * _peak(dinner + 2.7, 1.5)
    workday = 0.36 * _peak(rising, 0.8) + random.uniform(0.02, 0.2) * _peak(13, 3) + evening
    day_off = 0.3 * _peak(rising + 2, 1.1) + 0.36 * _peak(13, 2.3) + 0.9 * evening
    habit = np.where(days.day_off[:, None], day_off, workday)
    habit += 0.1 * _peak(dinner, 3.5) * (days.sunlight == 0)  # lamps
    if home.tariff == NIGHT_RATE:
        habit += 0.15 * _peak(1.5, 0.9)  # washing on a timer
    size = (0.55 + 0.3 * home.occupants) * random.lognormal(0, 0.2)
    # Kettles and ovens make a single day far more jagged than the habit behind it.
    return size * habit * random.gamma(2.5, 0.4, habit.shape)


def _heating(home: Home, days: SimulatedDays, random: Generator) -> Array:
    cold = np.maximum(random.normal(15, 1) - days.temperature, 0)[:, None]
    heat_kwh = cold * home.floor_area * 0.033 * random.lognormal(0, 0.2)
    if home.heating == STORAGE:
        # The bricks charge from half past midnight, for longer when it is cold; so does the tank.
        bricks = _run(0.5, np.minimum(2.5 + 0.35 * cold, 7))
        tank = 2.4 * _run(0.5, 0.6 + 0.35 * home.occupants)
        return 0.8 * heat_kwh * _one_kwh(bricks) + tank
    programme = _one_kwh(0.45 + _peak(random.normal(6.3, 0.5), 1.5) + 0.8 * _peak(17.5, 2.4))
    if home.heating == GAS:
        return 0.015 * heat_kwh * programme
    efficiency = 2.6 + 0.07 * days.temperature[:, None]
    return (heat_kwh + 2 * home.occupants) / efficiency * programme


def _car(home: Home, days: SimulatedDays, random: Generator) -> Array:
    shape = (len(days.day_off), 1)
    if home.tariff == NIGHT_RATE:
        start = np.full(shape, 0.5)
    else:
        start = random.normal(18.3, np.where(days.day_off, 2.5, 0.9)[:, None])
    charging = random.random(shape) < random.uniform(0.55, 0.9)
    return np.where(charging, 3.6 * _run(start, random.gamma(6, 0.4, shape)), 0)


def _peak(hour: float, width: float) -> Array:
    distance = (HOURS - hour + 12) % 24 - 12
    bell: Array = np.exp(-0.5 * (distance / width) ** 2)
    return bell


def _run(start: Array | float, hours: Array | float) -> Array:
    """The share of each point for which something is on, wrapping around midnight."""
    since_start = (HOURS - start) % 24
    return np.clip((hours - since_start) / HOURS_A_POINT + 0.5, 0, 1)


def _one_kwh(shape: Array) -> Array:
    total: Array = shape.sum(axis=-1, keepdims=True) * HOURS_A_POINT
    return shape / total


def _spells(n_days: int, length: int, random: Generator) -> Array:
    """Standard normal noise in which neighbouring days are alike."""
    noise = random.standard_normal(n_days + length - 1)
    return np.convolve(noise, np.full(length, length**-0.5), "valid")

"""A year of 12 homes that heat below 14 degrees, and 8 shops that close at weekends."""

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, Schema, Shard

# The kW that each degree adds to the mean home, all day.
HEATING = 0.05


def heated_homes(gaps=0.0, weighted=False, scale=1, zero=0, step=1):
    random = np.random.default_rng(0)
    dates = np.arange("2024-01-01", "2025-01-01", step, dtype="datetime64[D]")
    degrees = (
        11 - 8 * np.cos(np.linspace(0, 2 * np.pi, len(dates))) + random.normal(0, 4, len(dates))
    )
    is_home, sizes = np.arange(20) < 12, np.tile([0.8, 1, 1.2, 1], 5)
    home = np.array([0.3, 0.6, 0.5, 1.2]) + HEATING * (14 - degrees[:, None]).clip(0)
    shop = 0.5 + np.is_busday(dates)[:, None] * np.array([0, 2, 2, 0.2])
    kw = np.where(is_home[:, None, None], home, shop) * sizes[:, None, None]
    kw = (kw * random.uniform(0.9, 1.1, kw.shape)).reshape(-1, 4).astype(np.float32)
    kw[:, 1:][random.random((len(kw), 3)) < gaps] = np.nan
    columns = {
        "kind": np.where(is_home, "home", "shop").repeat(len(dates)),
        "temperature": np.tile(degrees * scale + zero, 20),
    }
    rows = Shard(
        len(kw),
        pa.table(columns),
        kw,
        pa.array(np.arange(20).repeat(len(dates)).astype(str)).dictionary_encode(),
        np.tile(dates, 20),
        random.uniform(0.5, 2, 20).repeat(len(dates)) if weighted else None,
        6 * np.nansum(kw, axis=1, dtype=float),
    )
    attributes = (
        Attribute("kind", "category", ("home", "shop"), "meter"),
        Attribute("temperature", varies_by="date"),
    )
    return Schema(attributes, 4, 360, "day", "Europe/London", True, True, weighted), rows

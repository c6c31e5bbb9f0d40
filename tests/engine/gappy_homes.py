"""Homes with gaps that leave single meters' readings exposed, at loads that can be searched for."""

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, DatasetWriter, Schema, Shard

HEATING = {"gas": 24, "oil": 6, "wood": 6}
KW = {"gas": 1.0, "oil": 4.0, "wood": 5.0}
N_DAYS, POINTS = 7, 4
# One meter of all reports the first slot, and one oil meter the second.
LONE, LONE_OIL = 0, 1
# Ten gas meters report this one: enough for a mean, not for a band.
SPARSE = 2
LONE_KW, LONE_OIL_KW = 7.125, 9.375
EXPOSED = r"\b(7\.12(5|49)|9\.37(5|49))"
# In its slot, the one oil meter with the six on wood.
OIL_AND_WOOD_KW = (LONE_OIL_KW + 6 * 5) / 7


def write_homes(folder):
    heating = np.repeat(list(HEATING), list(HEATING.values()))
    ids = [f"SECRET{number:02}" for number in range(len(heating))]
    curves = np.array([np.full((N_DAYS, POINTS), KW[kind]) for kind in heating], np.float32)
    curves[:, :, LONE] = curves[24:30, :, LONE_OIL] = curves[10:24, :, SPARSE] = np.nan
    curves[0, :, LONE], curves[24, :, LONE_OIL] = LONE_KW, LONE_OIL_KW
    curves = curves.reshape(-1, POINTS)
    columns = {"heating": heating, "area": np.arange(len(ids), dtype=float), "owner": ids}
    schema = Schema(
        (
            Attribute("heating", "category", tuple(HEATING), "meter"),
            Attribute("area", varies_by="meter"),
            Attribute("owner", "category", tuple(ids), "meter", left_out="It is an id or a name."),
        ),
        POINTS,
        step_minutes=360,
        has_meters=True,
        has_dates=True,
        default_scale="none",
    )
    rows = Shard(
        len(curves),
        pa.table({name: np.repeat(values, N_DAYS) for name, values in columns.items()}),
        curves,
        pa.array(np.repeat(ids, N_DAYS)).dictionary_encode(),
        np.tile(np.datetime64("2024-01-01") + np.arange(N_DAYS), len(ids)),
        energy_kwh=6 * np.nansum(curves, axis=1, dtype=float),
    )
    with DatasetWriter(folder) as writer:
        for shard in rows.cut(10 * N_DAYS):
            writer.add(shard)
        return writer.publish(schema)

"""Homes whose ids and awkward labels can be searched for in whatever is exported."""

import subprocess
import zipfile

import numpy as np
import polars as pl

from engine.growth import fit_tree
from engine.ingest import Mapping, import_dataset
from engine.tree import TreeSettings

ID = "SECRET"
MARKUP = '=1+1</script><img src=x onerror="alert(1)">#panic("x") %{x} $a$'
HEATING = {"gas": 24, MARKUP: 12, "oil": 6}
DAYS = np.arange("2024-01-01", "2024-02-12", dtype="datetime64[D]")


def import_homes(folder):
    """Oil homes are few, and one of them is large. The last gas home is empty."""
    random = np.random.default_rng(0)
    heating = np.repeat(list(HEATING), list(HEATING.values()))
    ids = [f"{ID}{number:02}" for number in range(len(heating))]
    sizes = random.uniform(1, 1.2, len(ids))
    sizes[[23, -1]] = 0, 5
    peaks = np.repeat([18, 6, 12], list(HEATING.values()))[:, None, None]
    peaks = peaks + 2 * ~np.is_busday(DAYS)[:, None]
    kw = 1 + 3 * np.exp(-((np.arange(24) - peaks) ** 2) / 6)
    kw = (kw + random.uniform(0, 0.3, kw.shape)) * sizes[:, None, None]
    times = (DAYS[:, None] + np.arange(24).astype("timedelta64[h]")).astype("datetime64[ms]")
    readings = {"meter": np.repeat(ids, times.size), "time": np.tile(times.ravel(), len(ids))}
    pl.DataFrame(readings | {"kW": kw.ravel()}).write_csv(folder / f"{ID}00.csv")
    homes = {"meter": ids, "heating": heating, "owner name": [f"Mx {name}" for name in ids]}
    pl.DataFrame(homes).write_csv(folder / f"{ID}-homes.csv")
    mapping = Mapping(timezone="Europe/London")
    return import_dataset(
        [folder / f"{ID}00.csv"], folder / ID, mapping, [folder / f"{ID}-homes.csv"]
    )


def fit(dataset, **settings):
    return fit_tree(dataset.schema, dataset.shards, TreeSettings(**settings)).tree


def figure_in(sheet, name):
    """The value below a label."""
    label = next(cell for row in sheet for cell in row if cell.value == name)
    return label.offset(row=1).value


def text_of(path):
    """All that a file holds, whether it is shown or not."""
    if path.suffix == ".pdf":
        return subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True)
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            return "".join(archive.read(name).decode() for name in archive.namelist())
    text = path.read_text()
    return text.partition("</main>")[0]

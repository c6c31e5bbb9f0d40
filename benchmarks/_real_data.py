"""The public datasets, imported from the folder that LOADTREE_REAL_DATA names."""

import os
import sys
from pathlib import Path

from engine.dataset import Dataset
from engine.ingest import Mapping, import_dataset

SOURCES = {
    "uk-buildings": (
        "uk-buildings/readings.parquet",
        ["uk-buildings/buildings.csv", "uk-buildings/days.csv"],
        {"timezone": "Europe/London"},
    ),
    "swiss-homes": (
        "swiss-homes/curves_wide.parquet",
        ["swiss-homes/households.csv"],
        {"unit": "kWh"},
    ),
    "victoria-demand": ("victoria-demand.csv", [], {"value": ["Demand"], "unit": "MW"}),
}


def real_data_folder() -> Path:
    """Ends the benchmark, with a notice, where there is none."""
    folder = os.environ.get("LOADTREE_REAL_DATA")
    if not folder:
        print("Skipped: LOADTREE_REAL_DATA does not name a folder of real data.")
        sys.exit(0)
    return Path(folder)


def import_real(name: str, out: Path) -> Dataset:
    readings, tables, options = SOURCES[name]
    folder = real_data_folder()
    attribute_files = [folder / table for table in tables]
    return import_dataset([folder / readings], out, Mapping.from_dict(options), attribute_files)

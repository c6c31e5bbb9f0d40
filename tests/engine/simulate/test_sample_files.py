import polars as pl
import pytest

from engine.errors import InputError
from engine.ingest import Mapping, import_dataset
from engine.simulate.sample_files import ZONE, write_sample_files


def test_the_files_import_whole(tmp_path):
    readings, homes, weather, _ = map(str, write_sample_files(tmp_path / "files", n_homes=3))
    data = import_dataset(
        [readings], str(tmp_path / "homes"), Mapping(timezone=ZONE), [homes, weather]
    )
    summary = data.origin["summary"]
    assert (summary["meters"], summary["points"], summary["rejected_rows"]) == (3, 24, 0)
    assert summary["energy_kwh"] == pytest.approx(pl.read_csv(readings)["kWh"].sum())
    assert [join["unmatched_curves"] for join in summary["joins"]] == [0, 0]


def test_no_file_is_written_over(tmp_path):
    (tmp_path / "readings.csv").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        write_sample_files(tmp_path, n_homes=3)
    assert (tmp_path / "readings.csv").read_text() == "mine"

import tempfile
from threading import Event

from webapp import warm_up as module


def test_it_fits_and_imports_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    imported, real = [], module.import_dataset
    monkeypatch.setattr(module, "import_dataset", lambda *given: imported.append(real(*given)))
    module.warm_up(Event())
    assert imported[0].origin["summary"]["meters"] == module.HOMES
    assert not list(tmp_path.glob("tmp*"))


def test_it_gives_way_when_the_worker_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stopping, steps, fit_tree = Event(), [], module.fit_tree

    def stop_during_the_fit(*given):
        steps.append("fit started")
        stopping.set()
        fitted = fit_tree(*given)
        steps.append("fit finished")
        return fitted

    monkeypatch.setattr(module, "fit_tree", stop_during_the_fit)
    module.warm_up(stopping)
    assert steps == ["fit started"]
    assert not list(tmp_path.glob("tmp*"))

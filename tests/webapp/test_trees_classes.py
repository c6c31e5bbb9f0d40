from engine.dataset.bands import bands_from_text, parse_bands
from engine.tree import TreeSettings
from tests.webapp.test_trees import as_shown, ask  # noqa: F401
from webapp.jobs.models import Job
from webapp.trees.forms import TreeForm


def test_the_form_gives_back_a_class_trees_settings(dataset):
    bands = {
        "energy": bands_from_text("energy", "light=..9.5, heavy=9.5.."),
        "occupants": bands_from_text("occupants", "1, 2..4, 4.."),
    }
    start = TreeSettings(target="energy", criterion="gini", multiway=True, bands=bands)
    schema = dataset.data.schema
    form = TreeForm(schema, TreeSettings(), as_shown(TreeForm(schema, start)))
    assert form.is_valid(), form.errors
    assert form.tree_settings() == start


def test_a_band_that_is_named_after_its_ends_is_renamed_with_them(dataset):
    fitted = TreeSettings(target="energy", bands={"energy": parse_bands("", [0, 5, 9], "kWh")})
    assert TreeForm(dataset.data.schema, fitted).initial["target_bands"] == "0..5, 5..9"


def test_the_form_names_what_is_wrong_with_a_class(ask):  # noqa: F811
    for target, bands, cause in [
        ("energy", "a=0..10, b=5..20", "overlap"),
        ("energy", "few, many", "Cannot read the bands"),
        ("energy", "all=-1000..", "only the class"),
        ("heating", "0, 1, 2", "is not a number"),
    ]:
        assert cause in ask(purpose="class", target=target, target_bands=bands).text
    assert not Job.objects.exists()
    assert ask(scale="none", target_bands="few, many").status_code == 302

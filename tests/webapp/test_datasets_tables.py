import pytest

from engine.settings import Uncertainty
from tests.webapp.helpers import grow
from tests.webapp.test_datasets import send, start_import
from webapp.datasets.models import StoredDataset

TABLE = "area,error,fuel,class\n" + "".join(
    f"{30 + 3 * at},{at % 4},gas:0.{at % 9 + 1}|oil:0.{9 - at % 9},{'ab'[at > 9]}\n"
    for at in range(40)
)


@pytest.fixture
def table(owner, client, work):
    url = send(client, ("homes.csv", TABLE))["Location"]
    start_import(client, url)
    work()
    return StoredDataset.objects.get()


def test_uncertainty_makes_a_version_and_can_be_taken_back(client, table, work):
    def declare(dataset, position, **data):
        answer = client.post(f"{dataset.get_absolute_url()}attributes/{position}/", data)
        work()
        return answer

    assert "not negative" in declare(table, 0, way="gaussian", spread=-1).text
    assert "either as a number or" in declare(table, 0, way="uniform").text
    assert "choose Averaging" in declare(table, 2, way="exact").text
    declare(table, 0, way="uniform", column="error")
    second = StoredDataset.objects.get(version=2)
    assert second.data.schema.attributes[0].uncertainty == Uncertainty("uniform", "error")
    assert second.change == "Made area uncertain: uniform, half-width from error."
    declare(second, 0, way="exact")
    assert StoredDataset.objects.get(version=3).data.schema.attributes[0].uncertainty is None


def test_lists_give_held_out_accuracy_beside_guessing(client, owner, table, work):
    stored = grow(owner, table, work, target="class", leaves=2, folds=4)
    assert (stored.accuracy, stored.guessing) == (stored.fitted.accuracy_heldout, 0.75)
    assert "75% by guessing" in client.get(table.get_absolute_url()).text

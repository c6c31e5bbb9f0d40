import json
import re
from dataclasses import fields

import pytest

from engine.tree import TreeSettings
from engine.tree.storage import settings_to_dict
from tests.webapp.helpers import READINGS, api_of, file, grow, post_json, set_site, simulate
from webapp.accounts.links import reset_password
from webapp.api.models import Token
from webapp.exports.models import Download
from webapp.jobs.models import Job
from webapp.site import disk


@pytest.fixture
def api(owner):
    return api_of(owner)


def result(api, work, answer):
    assert answer.status_code == 202, answer.text
    work()
    job = api.get(f"/api/v1/jobs/{answer.json()['id']}").json()
    assert (job["state"], job["error"]) == ("done", "")
    return job["result"]


def test_a_token_is_shown_once_stored_hashed_and_revoked(client, owner):
    def works(secret):
        return client.get("/api/v1/jobs", headers={"Authorization": f"Bearer {secret}"}).status_code

    secret = re.search(r"loadtree_[\w-]+", client.post("/accounts/tokens/", {"name": "A"}).text)[0]
    assert secret not in client.get("/accounts/tokens/").text + str(Token.objects.values().get())
    assert (works(secret), works(secret[:-1]), works(Token.objects.get().digest)) == (200, 401, 401)
    assert Token.objects.get().last_used
    client.post(f"/accounts/tokens/{Token.objects.get().pk}/revoke/")
    assert works(secret) == 401

    secret = Token.issue(owner, "B")
    type(owner).objects.update(is_active=False)
    assert works(secret) == 401
    reset_password(owner)
    assert not Token.objects.exists()


def test_an_open_question_is_asked_and_answered(api, work):
    readings = file("home.csv", READINGS.replace("kWh", "value"))
    upload = api.post("/api/v1/uploads", {"files": readings}).json()
    assert [question["field"] for question in upload["questions"]] == ["unit"]
    path = f"uploads/{upload['id']}/import"
    assert "Give mapping.unit" in post_json(api, path).json()["detail"]
    assert post_json(api, path, mapping={"units": "kW"}).status_code == 422
    made = result(api, work, post_json(api, path, name="Six", mapping={"unit": "kW"}))
    dataset = api.get(f"/api/v1/datasets/{made}").json()
    assert (dataset["name"], dataset["n_curves"]) == ("Six", 18)
    assert dataset["energy_kwh"] == pytest.approx(3 * (24 * 21 + 6 * 27.6))


def test_a_fit_takes_every_setting_over_the_sites_defaults_and_can_be_cancelled(api, dataset):
    schemas = api.get("/api/v1/openapi.json").json()["components"]["schemas"]
    assert set(schemas["TreeSettings"]["properties"]) == {f.name for f in fields(TreeSettings)}
    set_site(leaves=7, folds=3)
    path = f"datasets/{dataset.pk}/trees"
    job = post_json(api, path, settings={"folds": 0}).json()
    assert Job.objects.get().arguments["settings"] == settings_to_dict(TreeSettings(7, folds=0))
    assert api.post(f"/api/v1/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    for wrong in ({"leafs": 3}, {"leaves": 0}, {"use": ["none"]}, {"rows": {"meter": []}}):
        assert post_json(api, path, settings=wrong).status_code == 422
    for wrong in ({"target": "\0"}, {"seed": float("nan")}):
        assert post_json(api, path, settings=wrong).status_code == 400


def test_a_class_tree_is_grown_shown_exported_and_imported(api, client, owner, home, work):
    settings = {
        "target": "heating",
        "criterion": "gini",
        "leaves": 3,
        "folds": 0,
        "bands": {
            "occupants": [
                {"name": "few", "low": None, "high": 3},
                {"name": "many", "low": 3, "high": None},
            ]
        },
        "uncertain": {"floor area (m²)": {"kind": "gaussian", "spread": 5}},
    }
    homes = simulate(owner, home)
    tree = result(api, work, post_json(api, f"datasets/{homes.pk}/trees", settings=settings))
    export = post_json(api, f"trees/{tree}/exports", format="json").json()
    text = api.get(f"/api/v1/exports/{export['id']}/file").getvalue()
    saved = json.loads(text)["settings"]
    assert saved["classes"] == ["gas", "heat pump", "storage heaters"]
    assert saved["bands"] == settings["bands"]
    assert Download.objects.get().through == "API token Script"
    assert {client.get(f"/trees/{tree}/{page}").status_code for page in ("", "export/")} == {200}
    other = simulate(owner, home, "Other", seed=1)
    sent = api.post(f"/api/v1/datasets/{other.pk}/tree-files", {"file": file("tree.json", text)})
    assert api.get(f"/api/v1/trees/{result(api, work, sent)}").json()["n_segments"] > 1


def test_a_dataset_with_trees_is_deleted_only_when_asked(api, owner, dataset, work):
    grow(owner, dataset, work)
    assert api.delete(f"/api/v1/datasets/{dataset.pk}").status_code == 422
    assert api.get("/api/v1/trees").json()["count"] == 1
    assert api.delete(f"/api/v1/datasets/{dataset.pk}?with_trees=true").status_code == 204
    assert api.get("/api/v1/trees").json()["count"] == 0


def test_every_refusal_is_json(api, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE_BYTES", 10**18)
    answers = {
        404: api.get("/api/v1/trees/no-such-id"),
        405: api.put("/api/v1/jobs"),
        507: api.post("/api/v1/uploads", {"files": file("a.csv", "x" * 1_100_000)}),
    }
    for status, answer in answers.items():
        assert (answer.status_code, bool(answer.json()["detail"])) == (status, True)
    assert answers[507].json()["detail"] == disk.FULL


def test_options_that_would_go_unread_are_refused(api, owner, dataset, work):
    path = f"trees/{grow(owner, dataset, work).pk}/segments"
    assert "as form fields" in post_json(api, path, format="parquet").json()["detail"]
    assert "'formt'" in api.post(f"/api/v1/{path}", {"formt": "parquet"}).json()["detail"]
    assert api.post(f"/api/v1/{path}", {"format": "parquet"}).status_code == 201

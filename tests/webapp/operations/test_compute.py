import pytest
from django.core.exceptions import ValidationError

from engine.tree import TreeSettings
from tests.processes import free_port
from webapp.jobs.compute import choose_profile
from webapp.jobs.models import Job
from webapp.site.models import ComputeProfile
from webapp.trees.work import submit_fit

PROFILES = "/admin/operations/computeprofile/"


def test_spark_is_chosen_by_size_or_on_request(db):
    assert choose_profile("auto", 10**15).master == ""
    assert choose_profile("spark", 1).master == "local[*]"
    for name, size in {"small": 100, "large": 10_000}.items():
        ComputeProfile.objects.create(name=name, master="local[1]", automatic_from_mb=size)
    ComputeProfile.objects.create(name="off", master="local", automatic_from_mb=0, enabled=False)
    ComputeProfile.objects.create(name="threads")
    expected = {
        ("auto", 99): "threads",
        ("auto", 100): "small",
        ("auto", 10_000): "large",
        ("local", 10_000): "threads",
        ("spark", 1): "small",
    }
    assert {key: choose_profile(key[0], key[1] * 10**6).name for key in expected} == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"master": "http://master"}, "not a Spark master"),
        ({"master": "local", "spark_settings": "spark.cores.max 3"}, "name=value"),
        ({"master": "local", "executor_memory": "much"}, "executor memory"),
        ({"memory": "plenty"}, "memory budget"),
        ({"scratch": "here"}, "full path"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(db, fields, message):
    with pytest.raises(ValidationError, match=message):
        ComputeProfile(name="Bad", **fields).full_clean()


def test_a_fit_follows_its_profile_and_shows_its_cost(client, owner, dataset, work, tmp_path):
    scratch = tmp_path / "elsewhere"
    ComputeProfile.objects.create(name="Tight", memory="1MB", schedule="write", scratch=scratch)
    submit_fit(owner, dataset, TreeSettings(leaves=8, folds=0))
    work()
    job = Job.objects.get()
    assert job.usage["bytes_written"] > 0
    assert list(scratch.iterdir()) == []
    page = client.get(job.get_absolute_url()).text
    assert f"<dt>Passes</dt><dd>{job.usage['passes']}</dd>" in page
    assert "<dt>Schedule</dt><dd>Write</dd>" in page


def test_automatic_sends_a_large_fit_to_the_profiles_master(owner, dataset, work):
    master = f"spark://127.0.0.1:{free_port()}"
    ComputeProfile.objects.create(name="Down", master=master, automatic_from_mb=0)
    submit_fit(owner, dataset, TreeSettings(leaves=2))
    work()
    assert f"{master} cannot be reached" in Job.objects.get().error


@pytest.mark.parametrize("is_up", [True, False])
@pytest.mark.spark
def test_a_connection_is_tested_in_a_job_and_the_outcome_kept(work, admin_client, is_up):
    master = "local[2]" if is_up else f"spark://127.0.0.1:{free_port()}"
    profile = ComputeProfile.objects.create(name="Cluster", master=master)
    admin_client.post(PROFILES, {"action": "test_connection", "_selected_action": profile.pk})
    outcome = "Connected to local[2]" if is_up else "cannot be reached"
    assert outcome not in admin_client.get(PROFILES).text
    work()
    assert outcome in admin_client.get(PROFILES).text
    parts = {part.name: part for part in admin_client.get("/admin/status/").context["parts"]}
    assert parts["Spark: Cluster"].works == is_up

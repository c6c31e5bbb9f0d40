import pytest

from engine.dataset.households import simulate_households
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.home import INCOMING, prepare_home
from webapp.jobs import queue, runner, sweep
from webapp.jobs.models import Job


@pytest.fixture(scope="session")
def django_db_modify_db_settings(tmp_path_factory):
    """SQLite in a file, as in use: in memory it locks differently between threads."""
    from django.conf import settings

    database = settings.DATABASES["default"]
    if "sqlite" in database["ENGINE"]:
        database["NAME"] = database["TEST"]["NAME"] = str(tmp_path_factory.mktemp("db") / "test")


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    settings.HOME = tmp_path / "home"
    settings.FILE_UPLOAD_TEMP_DIR = settings.HOME / INCOMING
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    # Looks static files up on demand instead of listing them for every test.
    settings.WHITENOISE_AUTOREFRESH = True
    prepare_home(settings.HOME)
    return settings.HOME


@pytest.fixture
def sent(transactional_db, monkeypatch):
    """The ids of the jobs that were handed to the broker. Browser tests use a real one."""
    ids = []
    monkeypatch.setattr(queue, "send", ids.append)
    monkeypatch.setattr(sweep, "send", ids.append)
    return ids


@pytest.fixture
def work(sent):
    """Runs the jobs that were sent, and those that they send."""

    def work():
        while sent:
            runner.run_job(str(sent.pop(0)))

    return work


@pytest.fixture
def owner(sent, django_user_model, client):
    """A user, whom `client` is signed in as."""
    user = django_user_model.objects.create_user("owner", password="the owner's passphrase")
    client.force_login(user)
    return user


@pytest.fixture
def stranger(sent, django_user_model):
    return django_user_model.objects.create_user("stranger", password="another passphrase")


@pytest.fixture
def dataset(owner, home):
    job = Job(owner=owner)
    out = home / job.output_location / DATASET_FOLDER
    return record_dataset(job, simulate_households(out, n_homes=30, n_days=28), "Homes")

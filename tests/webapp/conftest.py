import pytest
from django.contrib.auth.models import Group, Permission

from engine.simulate.households import simulate_households
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.home import INCOMING, prepare_home
from webapp.jobs import queue, runner, sweep
from webapp.jobs.models import Job
from webapp.sharing.models import Share
from webapp.trees.models import StoredTree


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
def customer_data(sent):
    return Permission.objects.get(codename="see_customer_data")


@pytest.fixture
def owner(customer_data, django_user_model, client):
    """A user who may see customer data, whom `client` is signed in as."""
    user = django_user_model.objects.create_user("owner", password="the owner's passphrase")
    user.user_permissions.add(customer_data)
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


@pytest.fixture
def share(sent):
    """Shares a dataset or a tree with a group that has just this user in it."""

    def share(thing, user, role=Role.VIEWER):
        group, _ = Group.objects.get_or_create(name=f"Team of {user}")
        user.groups.add(group)
        target = {"tree": thing} if isinstance(thing, StoredTree) else {"series": thing.series}
        return Share.objects.update_or_create({"role": role}, group=group, **target)[0]

    return share

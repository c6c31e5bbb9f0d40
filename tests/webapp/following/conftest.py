import pytest
from django.contrib.auth.models import Group

from engine.dataset import files
from tests.webapp.following.feed import Feed, day
from webapp.following import schedule
from webapp.places.models import DataRoot


@pytest.fixture
def feed(request, owner, client, work, settings, monkeypatch, tmp_path):
    """A followed dataset of one day, on a disk or, with the parameter "s3", in a bucket."""
    settings.SETTLE_SECONDS = 60
    monkeypatch.setattr(schedule, "send", schedule.check_folder)
    location = str(tmp_path / "share")
    if getattr(request, "param", "") == "s3":
        location = f"{request.getfixturevalue('bucket')}/share"
    if not files.is_remote(location):
        (tmp_path / "share" / "daily").mkdir(parents=True)
    root = DataRoot.objects.create(name="Warehouse", location=location)
    root.groups.add(team := Group.objects.create(name="Analysts"))
    owner.groups.add(team)
    feed = Feed(root, client, work)
    feed.put("01.csv", day(1))
    feed.put("homes.csv", "meter,kind\n" + "".join(f"M{n},{'ab'[n % 2]}\n" for n in range(12)))
    feed.start()
    return feed

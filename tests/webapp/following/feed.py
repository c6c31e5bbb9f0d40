"""A data folder that receives a file a day, and the passing of time."""

from django.utils import timezone

from engine.dataset import files
from tests.webapp.test_datasets import start_import
from webapp.datasets.models import StoredDataset
from webapp.following.models import Following
from webapp.jobs.sweep import sweep


def day(number, column="kWh", meters=range(12), peak=3):
    """Even meters peak in the morning, and odd ones in the evening."""
    return f"meter,time,{column}\n" + "".join(
        f"M{meter},2024-03-{number:02} {hour:02}:00,{peak if hour == 7 + 12 * (meter % 2) else 1}\n"
        for meter in meters
        for hour in range(24)
    )


class Feed:
    def __init__(self, root, client, work):
        self.root, self.client, self.work = root, client, work

    def put(self, name, text):
        with files.create_file(f"{self.root.location}/daily/{name}") as file:
            file.write(text.encode())

    def start(self):
        upload = self.client.post(f"/datasets/in-place/{self.root.pk}/", {"paths": ["daily"]})
        start_import(self.client, upload.url)
        self.work()
        self.first = self.latest
        self.send(minutes=60)

    def send(self, **fields):
        return self.client.post(f"/datasets/{self.latest.pk}/follow/", fields, follow=True)

    @property
    def latest(self):
        return StoredDataset.objects.latest("version")

    @property
    def following(self):
        return Following.objects.get()

    @property
    def page(self):
        return self.client.get(self.latest.get_absolute_url()).text

    def check(self, work=True):
        """The sweep that comes when the next check is due, at least a minute after the last."""
        following = self.following
        for file in following.new_files.values():
            file["since"] -= 61
        following.row.update(next_check=timezone.now(), new_files=following.new_files)
        sweep()
        if work:
            self.work()

    def deliver(self, name, text):
        self.put(name, text)
        self.check()
        self.check()
        return self.latest

    def catch_up(self):
        sweep()
        self.work()

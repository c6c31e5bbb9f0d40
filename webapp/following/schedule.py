"""What every sweep starts for followed datasets and trees."""

import logging
from datetime import timedelta

from django.db import connection
from django.dispatch import receiver
from django.utils import timezone

from webapp.celery import app, open_broker
from webapp.following.folders import check
from webapp.following.models import Following
from webapp.following.news import find_changes
from webapp.following.pruning import prune
from webapp.following.trees import catch_up
from webapp.jobs.locks import wait_for_lock
from webapp.jobs.models import sweeping

logger = logging.getLogger(__name__)

CHECK_FOLDER = "loadtree.check_folder"
# A check sets the time of the next. If its message or its worker is lost, this time holds.
SENT_AGAIN_AFTER = timedelta(minutes=10)


@receiver(sweeping)
def start_what_is_due(**_: object) -> None:
    """Checks run in the worker's slots, since a folder that hangs must not hold up the sweep."""
    now = timezone.now()
    due = Following.objects.filter(next_check__lte=now)
    for pk in due.values_list("pk", flat=True):
        # Several workers may sweep at once.
        if due.filter(pk=pk).update(next_check=now + SENT_AGAIN_AFTER):
            send(pk)
    catch_up()


def send(pk: int) -> None:
    try:
        with open_broker() as broker:
            app.send_task(CHECK_FOLDER, [pk], connection=broker)
    except Exception as error:  # Each transport has errors of its own.
        logger.warning("a folder's check was not sent, and will be sent again: %s", error)


def check_folder(pk: int) -> None:
    """It is no job, since most checks find nothing, and would only fill the list of jobs."""
    with connection.execute_wrapper(wait_for_lock):
        if following := Following.objects.filter(pk=pk).first():
            check(following)
            find_changes(following.latest)
            prune(following.series)

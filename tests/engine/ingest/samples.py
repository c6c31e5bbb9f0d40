"""Small meter files for tests."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo


def stamps(start, count, minutes=30, form="%Y-%m-%d %H:%M"):
    first = datetime.fromisoformat(start)
    return [(first + timedelta(minutes=minutes * n)).strftime(form) for n in range(count)]


def local_times(start, count, zone, minutes=60):
    """Evenly spaced moments, as the zone's clock shows them."""
    first = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
    return [
        (first + timedelta(minutes=minutes * n)).astimezone(ZoneInfo(zone)) for n in range(count)
    ]


def wall_stamps(start, count, zone, minutes=60):
    return [f"{time:%Y-%m-%d %H:%M}" for time in local_times(start, count, zone, minutes)]


def table(header, *columns):
    """Lines of CSV. A column that is not a list is the same in every row."""
    rows = max(len(column) for column in columns if isinstance(column, list))
    filled = [column if isinstance(column, list) else [column] * rows for column in columns]
    return [header, *(",".join(map(str, row)) for row in zip(*filled, strict=True))]


def wavy(count):
    return [(n * 7 % 11 + 1) / 4 for n in range(count)]

import re
from typing import Any

from django.db import migrations, models

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def first_id(url: str) -> str | None:
    found = UUID.search(url)
    return found[0] if found else None


def read_ids_from_urls(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects.using(schema_editor.connection.alias)
    for pk, origin, result in list(jobs.values_list("pk", "origin_url", "result_url")):
        # The demo's job leads on to another job, which is no result of its own.
        result_id = None if result.startswith("/jobs/") else first_id(result)
        jobs.filter(pk=pk).update(subject_id=first_id(origin), result_id=result_id)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_workers")]

    operations = [
        migrations.AddField("job", "subject_id", models.UUIDField(null=True)),
        migrations.AddField("job", "result_id", models.UUIDField(null=True)),
        migrations.RunPython(read_ids_from_urls, migrations.RunPython.noop),
    ]

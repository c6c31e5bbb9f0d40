from typing import Any

from django.db import migrations, models


def fill(apps: Any, schema_editor: Any) -> None:
    """Every dataset counts as personal, which closes its shares to people without the permission,
    unless it was simulated or declared not personal."""
    alias = schema_editor.connection.alias
    datasets = apps.get_model("datasets", "StoredDataset").objects.using(alias)
    for pk, simulated, mapping in list(datasets.values_list("pk", "simulated", "mapping")):
        datasets.filter(pk=pk).update(personal=not simulated and mapping.get("personal", True))
    for tariff in apps.get_model("insights", "Tariff").objects.using(alias):
        datasets.filter(pk=tariff.dataset_id).update(windows=tariff.windows)


class Migration(migrations.Migration):
    dependencies = [("datasets", "0001_initial"), ("insights", "0001_initial")]

    operations = [
        migrations.AddField(
            "storeddataset", "personal", models.BooleanField(default=True, editable=False)
        ),
        migrations.AddField(
            "storeddataset", "windows", models.JSONField(editable=False, null=True)
        ),
        migrations.RunPython(fill),
    ]

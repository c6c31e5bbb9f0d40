from typing import Any

from django.db import migrations, models


def fill(apps: Any, schema_editor: Any) -> None:
    revisions = apps.get_model("trees", "Revision").objects.using(schema_editor.connection.alias)
    revisions.exclude(structure="").update(edited=True)


class Migration(migrations.Migration):
    dependencies = [("trees", "0003_accuracy")]

    operations = [
        migrations.AddField("revision", "edited", models.BooleanField(default=False)),
        migrations.RunPython(fill),
        migrations.RemoveField("revision", "structure"),
    ]

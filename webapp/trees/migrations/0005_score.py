from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("trees", "0004_edited")]

    operations = [migrations.AddField("storedtree", "score", models.JSONField(null=True))]

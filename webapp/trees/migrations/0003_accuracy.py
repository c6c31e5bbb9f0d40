from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("trees", "0002_revisions"),)

    operations = (
        migrations.AddField("storedtree", "accuracy", models.FloatField(null=True)),
        migrations.AddField("storedtree", "guessing", models.FloatField(null=True)),
    )

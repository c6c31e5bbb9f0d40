from django.db import migrations, models

import webapp.core.large_json


class Migration(migrations.Migration):
    dependencies = [
        ("trees", "0006_following"),
    ]

    operations = [
        migrations.AlterField(
            model_name="revision",
            name="document",
            field=models.JSONField(
                decoder=webapp.core.large_json.Decoder, encoder=webapp.core.large_json.Encoder
            ),
        ),
    ]

import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("datasets", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredTree",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("location", models.CharField(editable=False, max_length=200)),
                ("settings", models.JSONField()),
                (
                    "backend",
                    models.CharField(
                        choices=[
                            ("auto", "Automatic"),
                            ("local", "This machine"),
                            ("spark", "Spark"),
                        ],
                        max_length=10,
                    ),
                ),
                ("n_segments", models.PositiveIntegerField(verbose_name="segments")),
                ("explained", models.FloatField()),
                ("explained_heldout", models.FloatField(null=True)),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trees",
                        to="datasets.storeddataset",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "tree",
                "ordering": ("-created",),
                "abstract": False,
            },
        ),
    ]

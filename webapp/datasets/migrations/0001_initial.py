import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredDataset",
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
                ("files", models.JSONField(default=list)),
                ("attribute_files", models.JSONField(default=list)),
                ("mapping", models.JSONField(default=dict)),
                ("series", models.UUIDField(default=uuid.uuid4, editable=False)),
                ("version", models.PositiveIntegerField(default=1)),
                ("change", models.TextField(blank=True)),
                ("upload_id", models.UUIDField(editable=False, null=True)),
                ("simulated", models.BooleanField(default=False)),
                ("n_meters", models.PositiveBigIntegerField(verbose_name="meters")),
                ("n_curves", models.PositiveBigIntegerField(verbose_name="curves")),
                ("first_date", models.DateField(null=True)),
                ("last_date", models.DateField(null=True)),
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
                "verbose_name": "dataset",
                "ordering": ("-created",),
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Upload",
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
                ("files", models.JSONField(default=list)),
                ("attribute_files", models.JSONField(default=list)),
                ("mapping", models.JSONField(default=dict)),
                ("late_question", models.JSONField(null=True)),
                (
                    "base",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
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
                "ordering": ("-created",),
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="storeddataset",
            constraint=models.UniqueConstraint(fields=("series", "version"), name="one_version"),
        ),
    ]

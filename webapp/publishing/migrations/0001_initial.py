import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("trees", "0004_edited"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PublishedCopy",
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
                ("series", models.UUIDField()),
                ("published", models.DateTimeField(null=True)),
                ("withdrawn", models.DateTimeField(null=True)),
                ("dataset_name", models.TextField()),
                ("n_segments", models.PositiveIntegerField(verbose_name="segments")),
                ("personal", models.BooleanField()),
                ("floor", models.PositiveIntegerField()),
                ("max_share", models.FloatField()),
                ("n_compared", models.PositiveIntegerField()),
                ("notes", models.JSONField()),
                ("folded", models.JSONField()),
                ("source", models.JSONField()),
                (
                    "author",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("groups", models.ManyToManyField(blank=True, related_name="+", to="auth.group")),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tree",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="trees.storedtree",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "published copies",
                "ordering": ("-created",),
                "abstract": False,
            },
        ),
    ]

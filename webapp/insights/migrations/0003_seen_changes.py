from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("insights", "0002_windows_with_datasets"),
    ]

    operations = [
        migrations.CreateModel(
            name="SeenChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("series", models.UUIDField()),
                ("meter", models.TextField()),
                ("cause", models.CharField(max_length=40)),
                ("through", models.DateField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("series", "meter"), name="one_seen_change")
                ],
            },
        ),
    ]

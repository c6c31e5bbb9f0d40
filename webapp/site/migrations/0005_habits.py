from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0004_standard_profiles"),
    ]

    operations = [
        migrations.AlterField(
            model_name="sitesettings",
            name="question",
            field=models.CharField(
                choices=[
                    ("days", "Kinds of day"),
                    ("customers", "Kinds of customer"),
                    ("habits", "Kinds of customer by habits"),
                    ("profiles", "Standard profiles"),
                ],
                default="days",
                max_length=10,
                verbose_name="Looking for",
            ),
        ),
    ]

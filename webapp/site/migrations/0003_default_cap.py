import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0002_failed_tests"),
    ]

    operations = [
        migrations.AlterField(
            model_name="sitesettings",
            name="max_meter_percent",
            field=models.PositiveIntegerField(
                blank=True,
                default=50,
                help_text="With a floor of 15, 15 here is the 15/15 rule. Empty for no cap.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="One meter’s largest share of a group’s energy (%)",
            ),
        ),
    ]

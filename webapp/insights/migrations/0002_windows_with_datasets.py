from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("insights", "0001_initial"), ("datasets", "0002_personal_and_windows")]

    operations = [migrations.DeleteModel("Tariff")]

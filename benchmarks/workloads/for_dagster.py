"""The daily chains as Dagster's assets, backfilled in this process with one run a day."""

import os
from datetime import date, timedelta

import dagster as dg

DAYS = [str(date(2000, 1, 1) + timedelta(n)) for n in range(int(os.environ["TASKS"]) // 3)]
DAILY = dg.DailyPartitionsDefinition(DAYS[0], end_date=str(date.fromisoformat(DAYS[-1]) + timedelta(1)))


def step(name, *needs):
    @dg.asset(name=name, partitions_def=DAILY, deps=needs)
    def write(context: dg.AssetExecutionContext) -> None:
        path = f"out/{context.partition_key}/{name}.json"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.tmp", "w") as file:
            file.write(name + context.partition_key)
        os.replace(f"{path}.tmp", path)

    return write


ASSETS = [step("a_day"), step("b_day", "a_day"), step("c_day", "b_day")]

# An instance on disk, so that it remembers what it has made, as tidewheel's ledger does.
os.makedirs("dagster_home", exist_ok=True)
with open("dagster_home/dagster.yaml", "w") as settings:
    settings.write("telemetry:\n  enabled: false\n")
os.environ["DAGSTER_HOME"] = os.path.abspath("dagster_home")
with dg.DagsterInstance.get() as instance:
    assert not instance.telemetry_enabled
    made = instance.get_materialized_partitions(dg.AssetKey("c_day"))
    for day in DAYS:
        if day not in made:
            assert dg.materialize(ASSETS, instance=instance, partition_key=day).success

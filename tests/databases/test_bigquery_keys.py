"""A table's keys outlast a kill between the job that replaces it and the request that sets them again."""

import pytest
from support.databases import bigquery_client

pytest.importorskip("google.cloud.bigquery")
pytestmark = pytest.mark.xdist_group("bigquery")

KEYS = '{"primaryKey": {"columns": ["item"]}}'
PIPELINE = '''
import json, os, signal, sys
from pathlib import Path
sys.modules["pandas"] = sys.modules["pyarrow"] = None  # not needed, and slow to import
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

KEYS = Path("keys.json")

class Client(bigquery.Client):
    """The emulator has no keys, so they are kept in a file, and dropped as the service drops them."""

    def get_table(self, *arguments, **options):
        table = super().get_table(*arguments, **options)
        if table.table_id == "prices" and KEYS.exists():
            table._properties["tableConstraints"] = json.loads(KEYS.read_text())
        return table

    def update_table(self, table, fields, **options):
        if fields != ["tableConstraints"]:
            return super().update_table(table, fields, **options)
        KEYS.write_text(json.dumps(table.to_api_repr()["tableConstraints"]))

    def load_table_from_file(self, *arguments, **options):
        job = super().load_table_from_file(*arguments, **options)
        if options["job_config"].write_disposition == "WRITE_TRUNCATE":
            job.result()
            if not trial("slow"):
                KEYS.unlink()
            if trial("kill"):
                os.remove("kill.trial")
                os.kill(os.getpid(), signal.SIGKILL)
        return job

    def get_job(self, *arguments, **options):
        if trial("slow"):  # only now is it done
            os.remove("slow.trial")
            KEYS.unlink()
        return super().get_job(*arguments, **options)

CLIENT = Client("shop", AnonymousCredentials(), client_options={"api_endpoint": os.environ["ENDPOINT"]})

class Load(tw.Task):
    def output(self):
        return tw.BigQueryTarget("shop", os.environ["DATASET"], "prices", CLIENT, replaces_itself=True)

    def run(self):
        self.output().load([{"item": "tea", "price": 2}], {"item": "STRING", "price": "INT64"})
'''


@pytest.mark.parametrize(("job", "following"), [("quick", ("run", "Load")), ("slow", ("gc",))])
def test_the_next_command_sets_them_again(quick, bigquery_endpoint, job, following):
    client, dataset = bigquery_client(bigquery_endpoint), f"keys_{job}"
    client.create_dataset(dataset)
    client.query(f"CREATE TABLE `shop.{dataset}.prices` (item STRING)").result()
    quick.env = {"ENDPOINT": bigquery_endpoint, "DATASET": dataset}
    quick.pipeline(PIPELINE)
    quick.write("keys.json", KEYS)
    quick.arm(job)
    quick.arm("kill")
    assert quick.cli("rerun", "Load").status < 0
    after = quick.cli(*following)
    assert after.status == 0, after.text
    assert quick.read("keys.json") == KEYS and not (quick / "slow.trial").exists()
    assert [t.table_id for t in client.list_tables(dataset) if "tw_trash" not in t.table_id] == ["prices"]

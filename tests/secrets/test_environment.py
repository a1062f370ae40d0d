"""Credentials that the environment holds and nobody declared."""

from base64 import b64encode

import pytest

from tidewheel._core import environment_secrets
from tidewheel._core.redaction import redact


@pytest.fixture(autouse=True)
def _none_known(monkeypatch):
    monkeypatch.setattr(environment_secrets, "_found", {})
    monkeypatch.setattr(environment_secrets, "_examined", {})
    monkeypatch.setattr("tidewheel._core.redaction._spellings", [])  # what earlier tests declared


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SHOP_PASSWORD", "hunter2", None),
        ("PGPASSWORD", "correct horse battery", None),
        ("db_pass", "/k9+Zq1x\n", "/k9+Zq1x"),
        ("API_TOKEN", "tok-live-abc", None),
        ("API_KEY_PROD", "9f8e7d6c5b4a39281706", None),
        ("STRIPE_KEY", "sk_live_4eC39HqLyjWD", None),
        ("SHOP_AUTH", "Bearer a1b2c3d4e5", "a1b2c3d4e5"),
        ("DATABASE_URL", "postgresql://ann:p%40ss-w0rd@db/shop", "p@ss-w0rd"),
        ("FEED", "https://api.test/?api_key=Zk3n-77aa&page=1", "Zk3n-77aa"),
        ("DSN", "host=db password=s3cr3t-x user=ann", "s3cr3t-x"),
        ("PRIVATE_KEY", f"-----BEGIN-----\n{'aB3dE' * 9}\n-----END-----", "aB3dE" * 9),
    ],
)
def test_the_value_is_masked_from_when_it_is_set(monkeypatch, name, value, secret):
    secret = secret or value
    assert redact(f"got {secret}.") == f"got {secret}."
    monkeypatch.setenv(name, value)
    assert redact(f"got {secret}.") == "got ***."
    assert "***" in redact(b64encode(f"ann:{secret}".encode()).decode())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POSTGRES_PASSWORD", "postgres"),
        ("DB_PASSWORD", "123456"),
        ("DB_PASSWORD", "shop_etl"),
        ("API_TOKEN", "x1"),
        ("DB_PASSWORD_FILE", "secrets/db1.txt"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/key1.json"),
        ("SECRET_NAME", "prod-db-1"),
        ("PARTITION_KEY", "customer_region_2026"),
        ("MAX_TOKENS", "1000000"),
        ("TOKENIZER", "cl100k_base"),
    ],
)
def test_short_and_common_values_are_left(monkeypatch, name, value):
    monkeypatch.setenv("DB_USER", "shop_etl")
    monkeypatch.setenv(name, value)
    assert redact(f"got {value}.") == f"got {value}."


PIPELINE = """
import logging, os

class Job(tw.TaskDay):
    shop = tw.Parameter()

    def run(self):
        if trial("down"):
            print(os.environ["SHOP_PASSWORD"])
            os.system("echo $API_TOKEN")
            logging.getLogger("job").info(os.environ["API_TOKEN"])
            raise ValueError(os.environ["DATABASE_URL"].split(":")[2].split("@")[0])
        self.output().write_json(1)
"""


def test_a_run_stores_none_and_keeps_its_names(project):
    project.pipeline(PIPELINE)
    job = ("Job", "--date", "2026-11-03", "--shop", "north-77")
    project.arm("down")
    project.env.update(SHOP_PASSWORD="hush-1", API_TOKEN="hush-2", DATABASE_URL="mysql://ann:hush-3@db/shop")
    shown = project.cli("run", *job).text + project.cli("logs").text
    assert "ValueError: ***" in shown and "hush" not in shown
    assert not [file for file in project.root.rglob("*") if file.is_file() and b"hush" in file.read_bytes()]
    project.disarm("down")
    assert project.cli("run", *job).status == 0
    project.env["OTHER_PASSWORD"] = "north-77"
    assert "all fresh" in project.cli("run", *job).text

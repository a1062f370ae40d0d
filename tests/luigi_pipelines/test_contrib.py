"""Pipelines on `luigi.contrib` and gokart, against real servers."""

import os
import signal

import pytest
from support.ceph import s3_environment
from support.emulators import gcs_emulator, moto  # noqa: F401
from support.postgres import postgres  # noqa: F401

LOAD = """
    from luigi.contrib import postgres

    class Rows(Step):
        def run(self): self.write("1\\tone\\n2\\ttwo\\n")

    class Server:
        host, port, user, password, database = {server!r}
        table = "words"

    class Load(Server, postgres.CopyToTable):
        day = luigi.DateParameter()
        columns = [("n", "INT"), ("word", "TEXT")]
        def requires(self): return Rows()
        def post_copy(self, connection):
            ran(self)
            assert not trial("fail")

    class Shout(Server, postgres.PostgresQuery):
        day = luigi.DateParameter()
        query = "UPDATE words SET word = word || '!'"
        def requires(self): return Load(self.day)
"""
BUCKET = """
    import os, boto3
    from luigi.contrib import s3

    boto3.setup_default_session()
    for call in filter(trial, ("CopyObject", "DeleteObject")):
        boto3.DEFAULT_SESSION.events.register(f"after-call.s3.{call}", lambda **_: os.kill(os.getpid(), 9))

    class Source(s3.S3PathTask):
        path = luigi.Parameter(default="ROOT/source")

    class Upper(Step):
        def requires(self): return Source()
        def output(self): return s3.S3Target("ROOT/upper.txt")
        def run(self): self.write(self.read().upper())

    class Parts(Step):
        def requires(self): return Upper()
        def output(self): return s3.S3FlagTarget("ROOT/parts/")
        def run(self):
            ran(self)
            fs = self.output().fs
            fs.put_string(self.read(), "ROOT/parts/part-0")
            if trial("kill"):
                fs.put_string("torn", "ROOT/parts/part-1")
                fs.put_string("torn", "ROOT/parts-luigi-tmp-0123456789/part-0")
                os.kill(os.getpid(), 9)
            assert not trial("fail")
            fs.put_string("", "ROOT/parts/_SUCCESS")
"""
GOOGLE = """
    import json
    from google.auth.credentials import AnonymousCredentials
    from googleapiclient.discovery_cache import get_static_doc
    from googleapiclient.http import MediaInMemoryUpload
    from luigi.contrib import gcs

    service = get_static_doc("storage", "v1").replace("https://storage.googleapis.com", "ENDPOINT")
    assert json.loads(service)["rootUrl"] == "ENDPOINT/"
    client = gcs.GCSClient(AnonymousCredentials(), descriptor=service)
    if not client.client.buckets().list(project="p").execute().get("items"):
        client.client.buckets().insert(project="p", body={"name": "pipelines"}).execute()

    class Source(luigi.ExternalTask):
        def output(self): return luigi.LocalTarget("source")

    class Upload(Step):
        rebuild_policy = "auto"
        def requires(self): return Source()
        def output(self): return gcs.GCSTarget("gs://pipelines/luigi/upload", client=client)
        def run(self):
            assert not self.output().exists()
            ran(self)
            body = MediaInMemoryUpload(self.read().encode())
            client.client.objects().insert(bucket="pipelines", body={"name": "luigi/upload"}, media_body=body).execute()

    class Download(Step):
        rebuild_policy = "auto"
        def requires(self): return Upload()
        def run(self): self.write(self.read())
"""
GOKART = """
    import gokart, numpy, pandas

    class Sample(gokart.TaskOnKart):
        size = luigi.IntParameter()
        def run(self):
            ran(self)
            assert not trial("fail")
            self.dump(pandas.DataFrame({"x": numpy.random.rand(self.size)}))

    class Model(gokart.TaskOnKart):
        samples = gokart.ListTaskInstanceParameter()
        def output(self): return self.make_large_data_frame_target("model.zip")
        def run(self):
            ran(self)
            self.dump(pandas.concat(self.load("samples")))

    class Score(gokart.TaskOnKart):
        model = gokart.TaskInstanceParameter()
        def output(self): return self.make_target("score.txt")
        def run(self):
            ran(self)
            self.dump(self.load("model").x.sum())

    class All(gokart.TaskOnKart):
        def requires(self): return Score(model=Model(samples=[Sample(size=2), Sample(size=3)]))
        def run(self): self.dump(self.load())
"""


def test_postgres(flow, needs, postgres):  # noqa: F811
    needs("psycopg2")
    with postgres.database() as database:
        server = (postgres.host, postgres.port, postgres.user, postgres.password, database)
        flow.define(LOAD.format(server=server))

        def rows(query="SELECT word FROM words ORDER BY n, word"):
            return [row[0] for row in postgres.query(query, database=database)]

        assert flow.luigi("Shout", "--day", "2026-03-01").ran == ["Rows", "Load"]
        done = flow.tw("Shout", "--day", "2026-03-01")
        assert (done.status, done.ran, rows()) == (0, [], ["one!", "two!"])

        flow.arm("fail")
        assert (flow.tw("Shout", "--day", "2026-03-02").status, rows()) == (1, ["one!", "two!"])
        flow.disarm("fail")
        done = flow.tw("Shout", "--day", "2026-03-02", "--workers", 2, "--json")
        assert (done.status, rows()) == (0, ["one!", "one!!", "two!", "two!!"])
        ids = {task["id"] for task in done.json["tasks"] if task["state"] == "ran"}
        assert len(ids) == 2
        assert ids < set(rows("SELECT update_id FROM table_updates"))
        assert flow.luigi("Shout", "--day", "2026-03-02").ran == []

        flow.write("data/Rows", "3\tthree\n")
        held = flow.tw("Shout", "--day", "2026-03-02", "--json")
        assert (held.status, held.states["Load"], len(rows())) == (3, "held", 4)
        assert postgres.password not in done.text + held.text


@pytest.fixture
def bucket(flow, needs, moto):  # noqa: F811
    needs("boto3")
    import boto3

    flow.preload("boto3", "boto3.s3.transfer")
    flow.env.update(environment := s3_environment(moto))
    keys = environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    bucket = boto3.Session(*keys).resource("s3", endpoint_url=moto).Bucket(f"luigi-{os.urandom(4).hex()}")
    bucket.create()
    bucket.put_object(Key="source", Body=b"the first version of the text")
    flow.define(BUCKET.replace("ROOT", f"s3://{bucket.name}"))
    return bucket


def objects(bucket, trash=False):
    found = {item.key: item.get()["Body"].read().decode() for item in bucket.objects.all()}
    return {key: text for key, text in found.items() if key.startswith(".tw-trash") == trash}


@pytest.mark.xdist_group("emulators")
def test_s3_outputs_get_fingerprints_and_the_trash(flow, bucket):
    assert flow.tw("Parts", "--workers", 2).ran == ["Upper", "Parts"]
    first = objects(bucket)
    assert first["parts/part-0"] == "THE FIRST VERSION OF THE TEXT"
    assert flow.luigi("Parts").ran == []

    bucket.put_object(Key="source", Body=b"the second version of the text")
    done = flow.tw("Parts")
    assert (done.status, done.ran) == (3, [])

    flow.env["TIDEWHEEL_REBUILD_POLICY"] = "auto"
    flow.arm("fail")
    assert flow.tw("Parts").ran == ["Upper", "Parts"]
    assert objects(bucket).keys() == first.keys()
    assert objects(bucket)["parts/part-0"] == first["parts/part-0"]
    flow.disarm("fail")
    assert flow.tw("Parts").ran == ["Parts"]
    assert objects(bucket)["parts/part-0"] == "THE SECOND VERSION OF THE TEXT"

    assert flow.tw("restore", "Parts").status == 0
    assert objects(bucket)["parts/part-0"] == first["parts/part-0"]
    flow.env["TIDEWHEEL_TRASH_DAYS"] = "0"
    assert objects(bucket, trash=True)
    assert flow.tw("gc").status == 0
    assert objects(bucket, trash=True) == {}


@pytest.mark.xdist_group("emulators")
def test_a_kill_on_the_way_to_the_s3_trash_loses_nothing(flow, bucket):
    assert flow.tw("Parts").status == 0
    before = objects(bucket)
    for call in ("CopyObject", "DeleteObject"):
        flow.arm(call)
        assert flow.tw("rerun", "Parts").status == -signal.SIGKILL
        flow.disarm(call)
        assert flow.tw("gc").status == 0  # which settles the dead run, and runs nothing
        assert objects(bucket) == before
        assert [key for key in objects(bucket, trash=True) if "-left-" not in key] == []


@pytest.mark.xdist_group("emulators")
def test_s3_leftovers_of_a_kill_are_cleared_and_what_others_delivered_stays(flow, bucket):
    bucket.put_object(Key="parts/delivered", Body=b"by somebody else")
    flow.arm("kill")
    assert flow.tw("Parts").status == -signal.SIGKILL
    flow.disarm("kill")
    assert flow.tw("Parts").ran == ["Parts"]
    parts = ["parts/_SUCCESS", "parts/delivered", "parts/part-0"]
    assert sorted(objects(bucket)) == [*parts, "source", "upper.txt"]


@pytest.mark.xdist_group("emulators")
def test_gcs_outputs_get_fingerprints_and_the_trash(flow, needs, gcs_emulator):  # noqa: F811
    needs("googleapiclient")
    flow.define(GOOGLE.replace("ENDPOINT", gcs_emulator))
    flow.write("source", "the first version of the text")
    done = flow.tw("Download")
    assert done.ran == ["Upload", "Download"], done.text
    flow.write("source", "the other version of the text")
    done = flow.tw("Download")
    assert done.ran == ["Upload", "Download"], done.text
    assert flow.tw("restore", "Upload").status == 0
    assert flow.tw("Download").ran == ["Download"]
    assert flow.read("data/Download") == "the first version of the text"


def test_gokart(flow, needs):
    needs("gokart")
    flow.define(GOKART)

    def build(engine, folder, *words):
        flow.write("luigi.cfg", f"[TaskOnKart]\nworkspace_directory = {folder}\n")
        done = engine("All", "--workers", 2, *words)
        assert (done.status, sorted(done.ran)) == (0, ["Model", "Sample", "Sample", "Score"]), done.text
        files = [path.relative_to(flow / folder) for path in (flow / folder).rglob("*") if path.is_file()]
        return sorted(files), next((flow / folder).glob("score_*")).read_text()

    theirs = build(flow.luigi, "theirs")
    assert build(flow.tw, "ours") == theirs  # the names hash the parameters; the score needs gokart's seeds
    done = flow.tw("All")
    assert (done.status, done.ran) == (0, [])
    assert flow.tw("rerun", "Sample", "--size", 2).ran == ["Sample"]

    flow.arm("fail")
    assert flow.tw("Sample", "--size", 2, "--rerun").ran == ["Sample"]
    assert len(list((flow / "ours/flow").glob("Sample_*"))) == 2

    flow.disarm("fail")
    flow.env["TIDEWHEEL_START_METHOD"] = "spawn"
    assert build(flow.tw, "spawned") == theirs

"""The same for Luigi, which redoes a task only when its output has been removed."""

import os
import sys

import luigi
from luigi.contrib.s3 import S3Client, S3Target
from luigi.util import requires

PREFIX, TASKS, FACTOR = os.environ["PREFIX"], int(os.environ["TASKS"]), int(sys.argv[2])
CLIENT = S3Client()


class Fetch(luigi.Task):
    n = luigi.IntParameter()

    def output(self):
        return S3Target(f"s3://benchmark/{PREFIX}/{self.n}/fetch.txt", client=CLIENT)

    def run(self):
        with self.output().open("w") as file:
            file.write(f"the page of day {self.n};")


@requires(Fetch)
class Parse(luigi.Task):
    def output(self):
        return S3Target(f"s3://benchmark/{PREFIX}/{self.n}/parse.txt", client=CLIENT)

    def run(self):
        with self.input().open() as page, self.output().open("w") as file:
            file.write(page.read() * FACTOR)


tasks = [Parse(n) for n in range(TASKS // 2)]
if sys.argv[1] == "rebuild":
    for task in tasks:
        task.output().remove()
sys.exit(not luigi.build(tasks, local_scheduler=True, log_level="ERROR"))

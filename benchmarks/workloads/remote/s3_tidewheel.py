"""Half of the tasks write a small object, and the others read one and write another."""

import os

import tidewheel as tw

PREFIX, TASKS = os.environ["PREFIX"], int(os.environ["TASKS"])


class Fix(tw.Config):
    factor = tw.IntParameter()


class Fetch(tw.Task):
    n = tw.IntParameter()

    def output(self):
        return tw.S3Target(f"s3://benchmark/{PREFIX}/{self.n}/fetch.txt")

    def run(self):
        with self.output().open("w") as file:
            file.write(f"the page of day {self.n};")


@tw.requires(Fetch)
class Parse(tw.Task):
    def output(self):
        return tw.S3Target(f"s3://benchmark/{PREFIX}/{self.n}/parse.txt")

    def run(self):
        with self.input().open() as page, self.output().open("w") as file:
            file.write(page.read() * Fix().factor)


class All(tw.WrapperTask):
    def requires(self):
        return [Parse(n) for n in range(TASKS // 2)]

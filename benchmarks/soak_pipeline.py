"""The pipeline that soak.py kills. Its tasks report what they must never see to the file `violations`."""

import hashlib
import os
import time

from support.conservation import testify

import tidewheel as tw
from tidewheel.running import trusted

ITEMS = 6
TESTIMONY = "testimony.log"
PAUSE = float(os.environ.get("SOAK_PAUSE", "0"))


def note(file, line):
    with trusted(), open(file, "a") as log:
        log.write(line + "\n")


def sealed(*inputs):
    """Lines that depend on the inputs. The last is a checksum of the others."""
    lines = [hashlib.sha256(repr((n, inputs)).encode()).hexdigest() + "\n" for n in range(3)]
    return [*lines, hashlib.sha256("".join(lines).encode()).hexdigest()]


class Watched(tw.Task):
    visible_in_registry = False
    untracked = ("running/*", "data/*")  # read only to report on them
    item = tw.IntParameter()

    def output(self):
        return tw.LocalTarget(f"data/{self.task_family}-{self.item}")

    def begin(self):
        self.token = os.urandom(8).hex()
        with trusted(), open(f"running/{self.task_id}", "w") as file:
            file.write(self.token)
        note("starts", "")
        self.testify()

    def paths(self):
        return [target.path for target in tw.task.flatten(self.output())]

    def testify(self):
        testify(TESTIMONY, self.paths())

    def pause(self):
        """Give a kill time to land, then see whether another attempt has begun meanwhile."""
        time.sleep(PAUSE)
        with open(f"running/{self.task_id}") as file:
            if file.read() != self.token:
                note("violations", f"twice at once: {self}")

    def read(self, path):
        with open(path) as file:
            text = file.read()
        if hashlib.sha256(text[:-64].encode()).hexdigest() != text[-64:]:
            note("violations", f"torn: {self} read {text!r} from {os.fspath(path)}")
        return text

    def write(self, file, *inputs):
        with file:
            for line in sealed(self.task_id, *inputs):
                file.write(line)
                file.flush()
                self.pause()
        self.testify()


class Seed(tw.ExternalTask):
    item = tw.IntParameter()

    def output(self):
        return tw.LocalTarget(f"seeds/{self.item}")


class Capture(Watched):
    """Never gives the same twice, so a version that is lost cannot come back."""

    def run(self):
        self.begin()
        self.write(open(self.output().path, "w"), os.urandom(8))  # noqa: SIM115


class Atomic(Watched):
    def requires(self):
        return [Seed(self.item), Capture(self.item)]

    def run(self):
        self.begin()
        self.write(self.output().open("w"), *map(self.read, self.input()))


class Plain(Watched):
    def requires(self):
        return Atomic(self.item)

    def run(self):
        self.begin()
        self.write(open(self.output().path, "w"), self.read(self.input()))  # noqa: SIM115


class Pair(Watched):
    def requires(self):
        return Plain(self.item)

    def output(self):
        return [tw.LocalTarget(f"data/Pair-{self.item}-{side}") for side in ("left", "right")]

    def run(self):
        self.begin()
        left, right = self.output()
        source = self.read(self.input())
        self.write(left.open("w"), source)
        self.write(open(right.path, "w"), source)  # noqa: SIM115


class Folder(Watched):
    def requires(self):
        return Pair(self.item)

    def run(self):
        self.begin()
        left, right = map(self.read, self.input())
        if left != right:
            note("violations", f"torn: {self} read two outputs of different attempts")
        with self.output().temporary_path() as folder:
            os.mkdir(folder)
            self.write(open(f"{folder}/part", "w"), left)  # noqa: SIM115
        self.testify()


class Gather(Watched):
    def requires(self):
        return Atomic(self.item)

    def run(self):
        self.begin()
        own = self.read(self.input())
        folders = yield [Folder(self.item), Folder((self.item + 1) % ITEMS)]
        parts = [self.read(f"{folder.path}/part") for folder in folders]
        self.write(open(self.output().path, "w"), own, *parts)  # noqa: SIM115


class Total(Watched):
    item = tw.IntParameter(default=0)

    def requires(self):
        return [Gather(item) for item in range(ITEMS)]

    def run(self):
        self.begin()
        self.write(self.output().open("w"), *map(self.read, self.input()))


def outputs():
    """The paths of each task, by its words on a command line."""
    kinds = (Capture, Atomic, Plain, Pair, Folder, Gather)
    tasks = [Total(), *(kind(item) for kind in kinds for item in range(ITEMS))]
    return {f"{task.task_family} --item {task.item}": task.paths() for task in tasks}

"""Independent tasks that each wait a moment and write a tiny file."""

import os
import time

import tidewheel as tw


class Step(tw.Task):
    n = tw.IntParameter()
    seconds = tw.FloatParameter()

    def output(self):
        return tw.LocalTarget(os.path.join("out", str(self.n)))

    def run(self):
        time.sleep(self.seconds)
        with self.output().open("w") as file:
            file.write(str(self.n))


class All(tw.WrapperTask):
    tasks = tw.IntParameter()
    seconds = tw.FloatParameter()

    def requires(self):
        return [Step(n, self.seconds) for n in range(self.tasks)]

"""The same work through `client.map`."""

import os
import sys
import time
from pathlib import Path

from distributed import Client

address, tasks, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
folder = os.path.abspath("out")


def step(n):
    time.sleep(seconds)
    Path(folder, str(n)).write_text(str(n))


os.mkdir(folder)
with Client(address) as client:
    client.gather(client.map(step, range(tasks)))

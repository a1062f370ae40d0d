"""Runs `python -m tidewheel` in a fork of a Python that has imported some heavy libraries, and nothing of ours.

So tidewheel starts and ends as it always does. Only the order differs: the libraries come first, as in many scripts.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SERVER = Path(__file__).with_name("preloading")
READ_AT_START = (
    *("PYTHON", "LANG", "LC_", "TZ", "LD_", "TMPDIR", "HOME", "PATH"),
    *("DASK_", "FSSPEC_", "GCSFS_", "GOOGLE_", "GCE_", "NO_GCE_"),
)
"""How the variables begin that Python or a library reads only once. Each set of values gets its own servers."""

_servers = {}


class _Server:
    def __init__(self, libraries, environment):
        self.line, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tidewheel", str(theirs.fileno()), *libraries],
                pass_fds=[theirs.fileno()],
                env={**environment, "PYTHONPATH": str(SERVER)},
                cwd=SERVER,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )

    def _number(self):
        answer = self.line.recv(4, socket.MSG_WAITALL)
        assert answer, self.process.communicate()[1].decode()
        return int.from_bytes(answer, signed=True)

    def run(self, words, folder, environment):
        (out, their_out), (errors, their_errors) = os.pipe(), os.pipe()
        request = pickle.dumps((words, folder, environment))
        socket.send_fds(self.line, [len(request).to_bytes(4)], [their_out, their_errors])
        os.close(their_out)
        os.close(their_errors)
        self.line.sendall(request)
        pid, readers = self._number(), ThreadPoolExecutor(2)
        printed = readers.map(_read_all, [out, errors])
        try:
            status = self._number()
        except BaseException:  # the test's time ran out
            os.kill(pid, signal.SIGKILL)
            self._number()
            raise
        printed = list(printed)
        readers.shutdown()
        return status, *printed

    def stop(self):
        self.line.close()
        self.process.kill()
        self.process.communicate()


def _read_all(descriptor):
    with open(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def run(libraries, words, folder, environment, turn):
    """Gives the exit status, standard output and standard error.

    Two servers take turns, so that one command and the next have different hash seeds, as real ones do.
    """
    fixed = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
    fixed.pop("PYTHONPATH", None)
    key = (libraries, frozenset(fixed.items()), turn % 2)
    if key not in _servers:
        _servers[key] = _Server(libraries, fixed)
    return _servers[key].run(words, folder, environment)


def stop_servers():
    while _servers:
        _servers.popitem()[1].stop()

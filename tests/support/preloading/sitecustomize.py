"""Holds up the start of `python -m tidewheel SOCKET LIBRARIES` to serve preloaded.py. Each child goes on with it."""

import gc
import os
import pickle
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module


def serve(line, libraries):
    """Returns only in a child, with its request."""
    gc.disable()
    for library in libraries:
        with suppress(ImportError):  # a test that needs it skips
            import_module(library)
    gc.freeze()
    gc.unfreeze()  # now all of it counts as old, or each child's collector would copy every page
    gc.enable()
    while True:
        size, pipes, _, _ = socket.recv_fds(line, 4, 2)
        if not size:
            os._exit(0)
        request = pickle.loads(line.recv(int.from_bytes(size), socket.MSG_WAITALL))
        if not (pid := os.fork()):
            os.dup2(pipes[0], 1)
            os.dup2(pipes[1], 2)
        for pipe in pipes:
            os.close(pipe)
        if not pid:
            line.close()
            return request
        line.sendall(pid.to_bytes(4))
        line.sendall(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))


sys.path.remove(os.path.dirname(__file__))
del __file__  # or this would count as a module of the project
sys.argv[1:], folder, environment = serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
sys.orig_argv[3:] = sys.argv[1:]
threading.main_thread()._set_native_id()  # which a fork leaves as it was
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
sys.path[:0] = map(os.path.abspath, filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))

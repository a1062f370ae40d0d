"""A real Dask scheduler and two worker processes on loopback, shared by the tests."""

import os
import sys
from contextlib import ExitStack, contextmanager

import pytest
import trustme
from support.project import wait_until
from support.servers import free_port, serving

TLS = "DASK_DISTRIBUTED__COMM__TLS__"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack, tls=None):
        """`tls` holds the variables that name the certificates."""
        import distributed

        self.folder = folder
        self.port = free_port()
        self.url = f"{'tls' if tls else 'dask'}://127.0.0.1:{self.port}"
        self.tls = tls or {}
        self._address = self.url.replace("dask:", "tcp:")
        self.workers = []
        self._stack = stack
        self._serve(["distributed.cli.dask_scheduler", "--port", self.port], self.port)
        security = tls and distributed.Security(
            tls_ca_file=tls[f"{TLS}CA_FILE"], tls_client_cert=tls[f"{TLS}CLIENT__CERT"]
        )
        self.client = stack.enter_context(
            distributed.Client(self._address, security=security, set_as_default=False)
        )

    def _serve(self, words, port=None):
        command = [sys.executable, "-m", *words, *LOOPBACK, "--protocol", "tls" if self.tls else "tcp"]
        return self._stack.enter_context(
            serving(command, self.folder / "dask.log", port, cwd=self.folder, env=os.environ | self.tls)
        )

    def man(self, number=2):
        """Replace the workers that have died."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < number:
            words = ["distributed.cli.dask_worker", self._address, "--nthreads", 1, "--no-nanny"]
            self.workers.append(self._serve(words))
        wait_until(lambda: len(self.client.nthreads()) == number)

    def worker_above(self, pid):
        import psutil

        above = {process.pid for process in psutil.Process(pid).parents()}
        return next(worker for worker in self.workers if worker.pid in above)

    @contextmanager
    def environment(self, only_one=False, **variables):
        addresses = list(self.client.nthreads())[: 1 if only_one else None]
        self.client.run(lambda: os.environ.update(variables), workers=addresses)
        try:
            yield
        finally:
            self.client.run(lambda: [os.environ.pop(name, None) for name in variables])


@pytest.fixture(scope="module")  # an idle cluster still takes processor time
def _cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture
def cluster(_cluster, project):
    _cluster.man()
    project.preload("distributed")
    project.env["TIDEWHEEL_EXECUTOR"] = _cluster.url
    return _cluster


@pytest.fixture
def scheduler_alone(tmp_path):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.fixture
def tls_cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    variables = {f"{TLS}{role}__CERT": str(folder / "own.pem") for role in ("SCHEDULER", "WORKER", "CLIENT")}
    with ExitStack() as stack:
        cluster = Cluster(folder, stack, {**variables, f"{TLS}CA_FILE": str(folder / "ca.pem")})
        cluster.man(1)
        yield cluster

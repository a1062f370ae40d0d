"""The Dask workers that a run uses, as they come and go. Everything here happens in the client's event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tidewheel import clock
from tidewheel.engine.executors.dask.relay import Begin, Command
from tidewheel.engine.executors.dask.worker_link import Recalled, WorkerLink
from tidewheel.engine.executors.lock_guard import LockGuard
from tidewheel.engine.executors.preflight import Preflight, with_probes
from tidewheel.engine.executors.shipping import PackedReport, PackedYield
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.messages import Ended, Resume
from tidewheel.errors import TidewheelError, UsageError, import_extra

distributed: Any = import_extra("distributed", "dask")

_FIRST_CONTACT_SECONDS = 10.0
_ROLL_CALL_SECONDS = 0.5
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"


def _security() -> Any:
    """From Dask's own configuration."""
    security = distributed.Security(require_encryption=True)
    files = {"CA_FILE": security.tls_ca_file, "CLIENT__CERT": security.tls_client_cert}
    if missing := [f"{_TLS}{name}" for name, path in files.items() if not path]:
        raise UsageError(
            f"A tls:// executor needs certificates. Set {' and '.join(missing)}, and {_TLS}CLIENT__KEY if the key "
            "has a file of its own, or give them in Dask's configuration."
        )
    try:
        security.get_connection_args("client")
    except OSError as error:
        paths = ", ".join(
            path for path in (*files.values(), security.tls_client_key) if path and "\n" not in path
        )
        raise UsageError(f"The certificates for Dask cannot be loaded from {paths}: {error}.") from None
    return security


class DaskClient:
    def __init__(self, address: str, preflight: Preflight, post: Callable[[PackedReport], None]) -> None:
        self.links: list[WorkerLink] = []
        """Lost ones too."""
        self.lock_guard: LockGuard | None = None
        self._address = address
        self._preflight = preflight
        self._settings = preflight.context.settings
        self._post = post
        self._client: Any = None
        self._joining: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._guarded: set[WorkerLink] = set()
        self._holders: dict[str, WorkerLink] = {}
        """Where each attempt that waits at a yield is."""
        self._last_manned = clock.monotonic()
        self._chores: set[asyncio.Task[None]] = set()

    def threads(self) -> int:
        return sum(link.threads for link in self.links if link.is_usable)

    def in_background(self, work: Any) -> None:
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)

    async def connect(self) -> None:
        name, patience = self._settings.executor, min(_FIRST_CONTACT_SECONDS, self._settings.executor_grace)
        security = _security() if self._address.startswith("tls://") else None
        try:
            self._client = distributed.Client(
                self._address, security=security, asynchronous=True, timeout=patience, set_as_default=False,
                name="tidewheel",
            )  # fmt: skip
            await self._client
            deadline = clock.monotonic() + patience
            while not (workers := await self._client.nthreads()) and clock.monotonic() < deadline:
                await asyncio.sleep(_ROLL_CALL_SECONDS / 2)
        except (OSError, RuntimeError, ValueError) as error:
            advice = "Start it, or correct the executor" + (" or the certificates" if security else "")
            cause = f"{error}: {error.__cause__}" if security and error.__cause__ else error
            raise TidewheelError(
                f"The Dask scheduler at {name} cannot be reached ({cause}). {advice}."
            ) from None
        if not workers:
            raise TidewheelError(
                f"The Dask scheduler at {name} has no workers. Start one: dask worker {self._address}"
            )
        await asyncio.gather(*(self._join(*worker) for worker in workers.items()))
        if self._refusals:
            raise UsageError(f"{self._refusal()} No task was run.")
        self.in_background(self._call_the_roll())

    def _refusal(self) -> str:
        address, cause = next(iter(self._refusals.items()))
        others = f" (and {len(self._refusals) - 1} more)" if len(self._refusals) > 1 else ""
        return f"The Dask worker {address}{others} cannot be used. {cause}"

    async def _join(self, address: str, threads: int) -> None:
        link = WorkerLink(self._client, address, threads, self._settings, self._post)
        self._joining.add(address)
        with with_probes(self._preflight) as preflight:
            refusal = await link.join(preflight)
        self._joining.discard(address)
        if refusal:
            self._refusals[address] = refusal
        else:
            self.links = [*self.links, link]

    async def _call_the_roll(self) -> None:
        while True:
            await asyncio.sleep(_ROLL_CALL_SECONDS)
            with suppress(Exception):  # a scheduler that stays silent makes every link give up by itself
                workers = await self._client.nthreads()
                for link in self.links:
                    if link.address not in workers:
                        link.lose()
                known = {*self._joining, *self._refusals, *(m.address for m in self.links if m.is_usable)}
                for address in workers.keys() - known:
                    self.in_background(self._join(address, workers[address]))
            self._share_out()
            if self.threads():
                self._last_manned = clock.monotonic()

    async def step(self, label: str, order: Begin | Resume) -> None:
        name = order.name
        link = self._holders.pop(name, None) or await self._least_busy()
        if link is None:
            cause = self._refusal() if self._refusals else "Start one, and run again."
            return self._post(Ended(name, Outcome.FAILED, f"No Dask worker is left to run it. {cause}"))
        if self.lock_guard and link not in self._guarded:
            self._guarded.add(link)
            self.lock_guard.add(link.agent)
        link.load += 1
        try:
            report = await link.step(label, order)
        except Recalled:
            return self.in_background(self.step(label, order))
        finally:
            link.load -= 1
        self._share_out()
        if isinstance(report, PackedYield):
            self._holders[name] = link
        return self._post(report)

    def go_on_after(self, names: list[str]) -> None:
        for link in self.links:
            link.go_on_after(names)

    def _share_out(self) -> None:
        """No attempt waits behind a slow one while a thread elsewhere is idle."""
        if any(link.is_usable and link.load < link.threads for link in self.links):
            for link in self.links:
                link.recall()

    async def _least_busy(self) -> WorkerLink | None:
        while not (usable := [link for link in self.links if link.is_usable]):
            # One grace period may pass in making sure that the last worker's attempts have ended.
            if clock.monotonic() - self._last_manned > 2 * self._settings.executor_grace:
                return None
            await asyncio.sleep(_ROLL_CALL_SECONDS / 2)
        return min(usable, key=lambda link: link.load / link.threads)

    async def disband(self, how: Command) -> bool:
        """Whether nothing is left running anywhere."""
        for chore in self._chores:
            chore.cancel()
        is_silent = all(await asyncio.gather(*(link.leave(how) for link in self.links)))
        if self._client is not None:
            with suppress(Exception):
                await asyncio.wait_for(self._client.close(), 2)
        return is_silent

"""The listening socket, and the server's life."""

import os
import socket
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import uvicorn

from tidewheel.errors import UsageError
from tidewheel.web.app import Site
from tidewheel.web.guard import TOKEN_VARIABLE, Guard, access_for, is_loopback
from tidewheel.web.peers import own_user

if TYPE_CHECKING:
    from tidewheel.operations.schedule.scheduler import Scheduler


class Server:
    def __init__(self, host: str, port: int) -> None:
        self.scheduler: Scheduler | None = None
        """Runs for as long as the page is served."""
        given = os.environ.pop(TOKEN_VARIABLE, None)  # tasks do not inherit it
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, ValueError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise UsageError(
                f"Cannot listen on {host}, port {port}: {cause}. Try another --port or --host."
            ) from None
        # Headers and body go out in two writes, and the second must not wait for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._address, self._port = self._socket.getsockname()[:2]
        self._access = access_for(self._address, given, own_user(self._socket))
        name = socket.gethostname() if self._address in ("0.0.0.0", "::") else self._address
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{self._port}/"
        self._link_with_token = f"{self.url}?token={self._access.token}"
        if self._access.owner is None and not given:
            self.url = self._link_with_token

    def advice(self) -> list[str]:
        lines = ["Stop it with Ctrl-C. Runs that it has started carry on."]
        if self.scheduler:
            lines = [
                "It also runs the schedule. Ctrl-C stops it and its jobs; runs started on the page carry on."
            ]
        if self._access.owner is not None and sys.stdout.isatty():  # others may be able to read a log
            lines.insert(0, f"If your browser or tunnel runs as another user, open {self._link_with_token}")
        if not is_loopback(self._address):
            lines.append(
                "Whoever has the token can run tasks, and HTTP does not hide it: use a network you trust."
            )
        return lines

    def serve(self, folder: str, module: str | None, patience: float) -> None:
        site = Site(folder, module, patience, Guard(self._access, self._port))

        class Closing(uvicorn.Server):
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                site.close()  # first, or a page that hangs would be waited for
                await super().shutdown(sockets)
                stop_scheduling()  # here, since uvicorn goes on to die of the signal

        def schedule(scheduler: "Scheduler") -> None:
            try:
                scheduler.run()
            except BaseException as error:  # a page that looks well must not hide it
                failures.append(error)
                server.should_exit = True

        def stop_scheduling() -> None:
            if self.scheduler:
                self.scheduler.is_stopping = True
                scheduling.join()

        # No access log: a URL may hold the token.
        config = uvicorn.Config(
            site.app, log_level="warning", access_log=False, server_header=False, lifespan="off", ws="none",
            timeout_graceful_shutdown=5,
        )  # fmt: skip
        server = Closing(config)
        failures: list[BaseException] = []
        scheduling = threading.Thread(target=schedule, args=[self.scheduler], name="tidewheel-scheduler")
        site.warm_up()
        if self.scheduler:
            scheduling.start()
        try:
            with suppress(KeyboardInterrupt):
                server.run([self._socket])
        finally:
            site.close()
            stop_scheduling()
        if failures:
            raise failures[0]

"""Tells a test's own servers from those that may be production's, also on this machine."""

import ipaddress
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import psutil

_FIRST_PICKED_PORT = 32768
"""From here on the system hands ports out, as for a test's container."""
_DATABASE_SOCKET = re.compile(r"PGSQL|mysql|maria|redis|valkey|mongo", re.IGNORECASE)
_WORDS = re.compile(r"[\w.-]+(?::\d+)?|\[[\w:]+\](?::\d+)?")
_PORT = re.compile(r"(?:\]:|[\w.-]:|port=)(\d+)")


def _when_tests_began() -> float:
    process = psutil.Process()
    controller = process.parent() if "PYTEST_XDIST_WORKER" in os.environ else None
    return float((controller or process).create_time())


def is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host.partition("%")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return host in ("", "localhost") or host.endswith(".localhost")


class Servers:
    """The test's own are those that it names, and those on this machine that started after the tests did."""

    def __init__(self) -> None:
        self._began = _when_tests_began()
        self._environment = dict(os.environ)
        self._named: list[str] = []

    def allow(self, texts: Iterable[str]) -> None:
        """Each has a host, a host and a port, or a socket's path, by itself or in a URL."""
        self._named += texts

    def _texts(self) -> list[str]:
        return [
            *self._named,
            *(text for name, text in os.environ.items() if self._environment.get(name) != text),
        ]

    def is_named(self, host: str, port: int | None = None) -> bool:
        texts = self._texts()
        words = {re.sub(r"[\[\]]", "", word.lower()) for text in texts for word in _WORDS.findall(text)}
        if is_this_machine(host):
            ports = {found for text in texts for found in _PORT.findall(text)} | set(texts)
            return str(port) in ports or any(is_this_machine(text) for text in self._named if text)
        return (
            host in words
            or f"{host}:{port}" in words
            or (not port and any(w.startswith(f"{host}:") for w in words))
        )

    def is_own(self, host: str, port: int | None) -> bool:
        host = host.lower().strip("[]")
        is_near = is_this_machine(host) and port not in self._older_ports
        return is_near or "*" in self._named or self.is_named(host, port)

    def is_own_socket(self, path: str) -> bool:
        with suppress(OSError, ValueError):
            if _DATABASE_SOCKET.search(path) and os.stat(path).st_mtime < self._began:
                return "*" in self._named or any(os.path.dirname(path) in text for text in self._texts())
        return True

    @cached_property
    def _older_ports(self) -> set[int]:
        try:
            found = psutil.net_connections("tcp")
        except psutil.AccessDenied:  # as on macOS, where only this user's processes can be asked
            listening = {
                c.laddr.port
                for p in psutil.process_iter()
                if not self._is_older(p.pid)
                for c in _listeners(p)
            }
            return set(range(1, _FIRST_PICKED_PORT)) - listening
        return {
            one.laddr[1]
            for one in found
            if one.status == psutil.CONN_LISTEN and one.laddr
            if (self._is_older(one.pid) if one.pid else one.laddr[1] < _FIRST_PICKED_PORT)
        }

    def _is_older(self, pid: int) -> bool:
        with suppress(psutil.Error):
            return bool(psutil.Process(pid).create_time() < self._began)
        return False


def _listeners(process: psutil.Process) -> list[Any]:
    with suppress(psutil.Error):
        return [one for one in process.net_connections("tcp") if one.status == psutil.CONN_LISTEN]
    return []

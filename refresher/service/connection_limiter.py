"""The listening socket. It makes room for each new connection, so that doors can always connect."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import psutil

MAX_CONNECTIONS = 2048
SPARE_DESCRIPTORS = 300
MAX_CLOSING = 64
STRANGER_SECONDS = 20

Address = tuple[str, int]


class ConnectionLimitingSocket(socket.socket):
    """A connection is a stranger until it shows a valid token. Strangers give way first."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self._room = max(2 * MAX_CLOSING, _descriptors() - SPARE_DESCRIPTORS)
        self._strangers: dict[Address, socket.socket] = {}
        self._known: dict[Address, socket.socket] = {}
        self._closing: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        self._closing = [each for each in self._closing if each.fileno() >= 0]
        if len(self._closing) >= MAX_CLOSING:
            raise BlockingIOError  # The event loop closes them, and then asks again.
        connection, address = super().accept()
        if len(self._strangers) + len(self._known) >= self._room:
            self._make_room()
        self._strangers[address[:2]] = connection
        loop = asyncio.get_running_loop()
        loop.call_later(STRANGER_SECONDS, self._dismiss_stranger, address[:2], connection)
        return connection, address

    def recognise(self, address: Address) -> None:
        if connection := self._strangers.pop(address, None) or self._known.pop(address, None):
            self._known[address] = connection

    def _make_room(self) -> None:
        self._strangers, self._known = (
            {address: each for address, each in group.items() if each.fileno() >= 0}
            for group in (self._strangers, self._known)
        )
        if len(self._strangers) + len(self._known) >= self._room:
            # The newest strangers are doors whose tokens have yet to be read.
            group = self._strangers if len(self._strangers) > self._room // 2 else self._known
            self._dismiss(group.pop(next(iter(group))))

    def _dismiss_stranger(self, address: Address, connection: socket.socket) -> None:
        if self._strangers.get(address) is connection:
            self._dismiss(self._strangers.pop(address))

    def _dismiss(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
            self._closing.append(connection)


def _descriptors() -> int:
    """How many we may use, after asking for as many as we could."""
    wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS
    if not psutil.POSIX:
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed

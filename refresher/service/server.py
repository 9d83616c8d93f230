"""Serve the HTTP API on a thread of its own."""

import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from refresher.errors import InvalidRequest, RefresherError
from refresher.gallery import Gallery
from refresher.service.connection_limiter import ConnectionLimitingSocket
from refresher.service.jobs import Jobs

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None

    @classmethod
    def parse(cls, address: str, certificate: Path | None, key: Path | None) -> Listener:
        host, _, port = address.rpartition(":")
        if not (port.isdecimal() and int(port) < 2**16):
            raise InvalidRequest(f'"{address}" is not a port or HOST:PORT')
        if key and not certificate:
            raise InvalidRequest("--tls-key needs --tls-cert")
        return cls(host.strip("[]") or LOOPBACK, int(port), certificate, key)


@contextmanager
def listening(gallery: Gallery, jobs: Jobs, listener: Listener) -> Iterator[None]:
    import uvicorn

    from refresher.service.api import create_app

    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    with ConnectionLimitingSocket(
        socket.create_server((listener.host, listener.port), family=family)
    ) as bound:
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(gallery, jobs, bound.recognise),
            loop="asyncio",  # uvloop would accept connections without asking the porter.
            proxy_headers=False,
            ssl_certfile=listener.certificate,
            ssl_keyfile=listener.key,
            log_config=None,
            log_level=logging.ERROR,  # It warns of every malformed request, from anyone.
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise RefresherError(
                f"cannot use the TLS certificate {listener.certificate}: {error}"
            ) from None
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[bound]])
        scheme, port = "https" if listener.certificate else "http", bound.getsockname()[1]
        thread.start()
        log.info("listening on %s://%s:%d", scheme, listener.host, port)
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

"""`serve`: a detector behind an address."""

import errno
import os
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from mtlhate import extras
from mtlhate.console import stage
from mtlhate.errors import ConfigError, first_line
from mtlhate.scoring.detector import Detector

KEY_VARIABLE = "MTLHATE_API_KEY"


def serve(
    model: Detector | str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    key: str | None = None,
    allow_no_key: bool = False,
    workers: int = 1,
    max_body: int = 1_000_000,
    max_posts: int = 1000,
    max_queue: int = 4096,
    **load_options: Any,
) -> None:
    """Answer requests in our own format, Perspective's and OpenAI's. On SIGTERM it finishes them, and returns.

    Args:
        model: A detector, or the folder or hub id to load one from.
        host: The address to listen on. Any but a loopback address needs a key.
        port: The port to listen on. With 0, the system picks one.
        key: What callers must send as their API key. The default is `$MTLHATE_API_KEY`, or else none.
        allow_no_key: Whether to listen on any address without a key, as behind a proxy that checks its own.
        workers: How many processes share the CPU's cores. Several answer more callers, and one answers sooner.
        max_body: The most bytes in a request.
        max_posts: The most posts in a request.
        max_queue: The number of unanswered posts from which requests are refused. A long post counts as several.
        **load_options: Options of `Detector.load`, such as `remove_at`, `review_at` and `policy`.

    Example:
        >>> serve("runs/open/model", port=8080, remove_at=0.9, review_at=0.5)
    """
    extras.require("serve")
    from mtlhate.serving.app import run
    from mtlhate.serving.service import Limits, Service
    from mtlhate.serving.workers import start_workers

    key = (key or os.environ.get(KEY_VARIABLE, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("The API key must be printable ASCII, as it travels in a header.")
    if workers < 1:
        raise ConfigError("--workers must be at least 1.")
    limits = Limits(max_body, max_posts, max_queue)
    with _listen(host, port, may_be_public=bool(key) or allow_no_key) as listener:
        detector = Detector.of(model, **load_options)
        detector.require_verdict()
        with start_workers(detector, workers, listener) as started, stage(""):
            run(Service(detector, started, key, limits), listener)


def _listen(host: str, port: int, may_be_public: bool) -> socket.socket:
    """Take the address before the model is loaded, so that a wrong one is refused at once."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 where it has both
        if not (may_be_public or ip_address(address[0]).is_loopback):
            raise ConfigError(
                f"Other machines could reach {host}, so it needs a key. Set {KEY_VARIABLE}, or pass --allow-no-key."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "another program uses it. Choose another with --port" if is_taken else first_line(error)
        raise ConfigError(f"Cannot listen on {host}, port {port}: {cause}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener

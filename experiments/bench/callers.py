"""Servers on loopback, and callers that are light enough to share two cores with them."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote

HOST = "127.0.0.1"
KEY = quote(os.environ.get("MTLHATE_API_KEY", ""))
START_SECONDS = 120


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(module: str, *arguments: Any) -> Iterator[tuple[int, int]]:
    """Start `python -m module ... --port PORT`, and give its port and process id. It may still be loading."""
    port = free_port()
    command = [sys.executable, "-m", module, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command) as process:
        try:
            yield port, process.pid
        finally:
            process.terminate()


class Caller:
    """One connection that is kept open, with one request on it at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    async def post(self, path: str, content: Any) -> tuple[int, Any]:
        """Return the answer's status and its JSON."""
        body = json.dumps(content).encode()
        headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        self.writer.write(f"POST {path}?key={KEY} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = int(re.search(rb"content-length: (\d+)", head, re.IGNORECASE)[1])
        return int(head.split()[1]), json.loads(await self.reader.readexactly(length))

    async def predict(self, texts: list[str]) -> list[dict[str, Any]]:
        status, answer = await self.post("/v1/predict", {"texts": texts})
        if status != 200:
            raise RuntimeError(f"The server answered {status}: {answer}")
        return answer["results"]


@asynccontextmanager
async def connect(port: int) -> AsyncIterator[Caller]:
    """Connect as soon as the server listens."""
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            reader, writer = await asyncio.open_connection(HOST, port)
            break
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)
    try:
        yield Caller(reader, writer)
    finally:
        writer.close()


async def send_all(port: int, texts: list[str], callers: int, posts_a_request: int = 1) -> float:
    """Have callers send the posts, each as soon as it has its last answer. Return the posts a second."""
    requests = (texts[start : start + posts_a_request] for start in range(0, len(texts), posts_a_request))

    async def call() -> None:
        async with connect(port) as caller:
            for posts in requests:
                await caller.predict(posts)

    started = time.perf_counter()
    await asyncio.gather(*(call() for _ in range(callers)))
    return len(texts) / (time.perf_counter() - started)

"""The routes, and the HTTP server that runs them."""

import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from types import FrameType

import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from mtlhate.console import log
from mtlhate.serving import google_client, moderations, perspective, predict
from mtlhate.serving.service import Service
from mtlhate.serving.wire import Refuse, json_response

Answer = Callable[[Service, Request], Awaitable[Response]]

IDLE_SECONDS = 86_400  # Google's client fails on a connection that the server has closed
DRAIN_SECONDS = 60
ROUTES: list[tuple[str, str, Answer, Refuse]] = [
    ("POST", "/v1/predict", predict.answer, predict.refuse),
    ("POST", "/v1/moderations", moderations.answer, moderations.refuse),
    ("POST", perspective.ANALYZE, perspective.answer, perspective.refuse),
    ("POST", perspective.SUGGEST_SCORE, perspective.suggest_score, perspective.refuse),
    ("POST", google_client.BATCH, google_client.answer_batch, perspective.refuse),
    ("GET", google_client.DISCOVERY, google_client.describe, perspective.refuse),
]


def create_app(service: Service) -> FastAPI:
    """Return the application. FastAPI's telemetry is off, as it would record addresses that hold keys."""
    app = FastAPI(openapi_url=None, telemetry={"exclude": lambda scope: True, "auto_configure": False})

    async def endpoint(path: str, answer: Answer, refuse: Refuse, request: Request) -> Response:
        return await service.respond(path, answer(service, request), refuse)

    for method, path, answer, refuse in ROUTES:
        app.add_route(path, partial(endpoint, path, answer, refuse), [method], name=path)

    @app.get("/health")
    async def health() -> Response:
        if any(worker.has_died for worker in service.workers):
            return json_response({"status": "a worker has died"}, HTTPStatus.SERVICE_UNAVAILABLE)
        return json_response({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


def run(service: Service, listener: socket.socket) -> None:
    """Serve until a signal comes. There is no access log, as Perspective's callers put their key in the address."""
    config = uvicorn.Config(
        create_app(service),
        ws="none",
        access_log=False,
        log_level="warning",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    host, port, *_ = listener.getsockname()
    log.info("Perspective's attributes that it scores: %s.", ", ".join(perspective.scored_attributes(service)))
    log.info("OpenAI's categories that it scores: %s.", ", ".join(moderations.scored_categories(service)) or "none")
    if service.detector.verdict == "adapted" and service.categories:
        log.warning("Only Perspective's attribute PROBLEMATIC follows the adapted verdict. The others are unchanged.")
    log.info("A post is problematic from a score of %.3f.", service.detector.threshold)
    log.info("Serving in %s on http://%s:%s", service.detector.precision, f"[{host}]" if ":" in host else host, port)
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM is the usual way to stop a server. Uvicorn would drain it too, but then kill the process."""
        if sig == signal.SIGTERM:
            self.should_exit = True
        else:
            super().handle_exit(sig, frame)

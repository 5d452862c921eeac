"""What stands behind every route: the detector with its queue, the key, and the limits."""

import asyncio
import hmac
import math
import time
import traceback
from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from mtlhate.console import log
from mtlhate.data.cleaning import MAX_POST_CHARS
from mtlhate.errors import ConfigError
from mtlhate.scoring.detector import Detector
from mtlhate.serving.batching import Batcher
from mtlhate.serving.metrics import Metrics
from mtlhate.serving.wire import Json, Refusal, Refuse, invalid
from mtlhate.serving.workers import Post, Worker, text_of

TOO_LARGE = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
BODY_SECONDS = 30
BODIES_AT_ONCE = 64  # of the largest size


@dataclass(frozen=True)
class Limits:
    """The most that a server takes: bytes and posts in one request, and unanswered posts in all."""

    max_body: int
    max_posts: int
    max_queue: int

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            if limit < 1:
                raise ConfigError(f"--{name.replace('_', '-')} must be at least 1.")


class Service:
    """Admits requests and scores their posts, whatever their format."""

    def __init__(self, detector: Detector, workers: list[Worker], key: str, limits: Limits) -> None:
        self.detector, self.workers, self.limits, self._key = detector, workers, limits, key
        self.categories = detector.categories
        self.languages: list[str] = detector.model.training.get("languages") or []
        self.metrics = Metrics()
        self._batcher = Batcher(workers, limits.max_queue, self.metrics.batches)
        self.metrics.queued.set_function(lambda: self._batcher.queued)
        self._arriving_bytes = 0

    async def respond(self, route: str, answer: Awaitable[Response], refuse: Refuse) -> Response:
        """Return an answer or its error, and count it. A failure's message is not logged: it may quote a post."""
        started = time.perf_counter()
        try:
            response = await answer
        except Refusal as refusal:
            response = refuse(refusal)
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request to %s failed with %s:\n%s", route, type(error).__name__, frames)
            response = refuse(Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The server failed to score this request."))
        self.metrics.requests.labels(route, int(response.status_code)).inc()
        self.metrics.seconds.labels(route).observe(time.perf_counter() - started)
        return response

    def require_key(self, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        """Refuse a request unless it has the key in a place where OpenAI's or Google's clients put it."""
        if not self._key:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [token if scheme.lower() == "bearer" else "", headers.get("x-goog-api-key", ""), query.get("key", "")]
        if not any(hmac.compare_digest(key.encode(), self._key.encode()) for key in offered):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "The API key is missing or not valid.")

    async def read_body(self, request: Request) -> bytes:
        """Read a body. One is refused as soon as it is too large or too slow, or the server has no room for it."""
        self._batcher.require_room()
        self._require_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for block in request.stream():
                    body += block
                    self._arriving_bytes += len(block)
                    self._require_size(len(body))
                    if self._arriving_bytes > BODIES_AT_ONCE * self.limits.max_body:
                        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too much is arriving at once. Try again shortly.")
        except TimeoutError:
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"The body took over {BODY_SECONDS} seconds to arrive.") from None
        except ClientDisconnect:
            raise invalid("The request ended before its body did.") from None
        finally:
            self._arriving_bytes -= len(body)
        return bytes(body)

    def require_count(self, posts: int) -> None:
        """Refuse a request with too many posts."""
        if posts > self.limits.max_posts:
            raise Refusal(TOO_LARGE, f"The request has {posts:,} posts; the limit is {self.limits.max_posts:,}.")

    async def score(self, texts: Sequence[Post]) -> list[Json]:
        """Return the columns of `Detector.predict` for each post."""
        self.require_count(len(texts))
        if (longest := max((len(text_of(post)) for post in texts), default=0)) > MAX_POST_CHARS:
            raise Refusal(TOO_LARGE, f"A post has {longest:,} characters; the limit is {MAX_POST_CHARS:,}.")
        results = await self._batcher.score(texts)
        if any(math.isnan(result["problematic_score"]) for result in results):
            raise FloatingPointError("The model gave a score that is not a number.")
        for outcome, count in Counter(map(_outcome, results)).items():
            self.metrics.posts.labels(outcome).inc(count)
        return results

    def _require_size(self, size: int) -> None:
        if size > self.limits.max_body:
            raise Refusal(TOO_LARGE, f"The request's body is over the limit of {self.limits.max_body:,} bytes.")


def _outcome(result: Json) -> str:
    if result["unreadable"]:
        return "unreadable"
    return "problematic" if result["problematic"] else "harmless"

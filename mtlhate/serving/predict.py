"""Our own format: POST /v1/predict."""

from fastapi import Request, Response
from pydantic import BaseModel

from mtlhate.errors import MtlhateError
from mtlhate.scoring.context import Reply, replies, require_context
from mtlhate.serving.service import Service
from mtlhate.serving.wire import Json, Refusal, invalid, json_response, parse

ALWAYS_KNOWN = ("unreadable", "action")


class PredictRequest(BaseModel, extra="forbid"):
    """The posts to score, and for a model that reads it what each one answers."""

    texts: list[str]
    contexts: list[str | None] | None = None


async def answer(service: Service, request: Request) -> Response:
    """Answer with the columns of `Detector.predict` for each post."""
    service.require_key(request.headers, request.query_params)
    asked = parse(await service.read_body(request), PredictRequest)
    posts = asked.texts if asked.contexts is None else _replies(service, asked.texts, asked.contexts)
    return json_response({"results": list(map(_never_falsely_safe, await service.score(posts)))})


def refuse(refusal: Refusal) -> Response:
    """Answer with an error."""
    return json_response({"error": {"message": refusal.message}}, refusal.status)


def _replies(service: Service, texts: list[str], contexts: list[str | None]) -> list[Reply]:
    service.require_count(len(texts))
    try:
        require_context(service.detector.model)
        return list(replies(texts, contexts))
    except MtlhateError as error:
        raise invalid(str(error)) from None


def _never_falsely_safe(result: Json) -> Json:
    """An unreadable post that the model did not flag gets no verdict and no scores, as they would read as harmless."""
    if result["unreadable"] and not result["problematic"]:
        return {name: value if name in ALWAYS_KNOWN else None for name, value in result.items()}
    return result

"""Our own format: POST /v1/predict."""

from fastapi import Request, Response
from pydantic import BaseModel

from mtlhate.serving.service import Service
from mtlhate.serving.wire import Json, Refusal, json_response, parse

ALWAYS_KNOWN = ("unreadable", "action")


class PredictRequest(BaseModel, extra="forbid"):
    """The posts to score."""

    texts: list[str]


async def answer(service: Service, request: Request) -> Response:
    """Answer with the columns of `Detector.predict` for each post."""
    service.require_key(request.headers, request.query_params)
    asked = parse(await service.read_body(request), PredictRequest)
    return json_response({"results": list(map(_never_falsely_safe, await service.score(asked.texts)))})


def refuse(refusal: Refusal) -> Response:
    """Answer with an error."""
    return json_response({"error": {"message": refusal.message}}, refusal.status)


def _never_falsely_safe(result: Json) -> Json:
    """An unreadable post that the model did not flag gets no verdict and no scores, as they would read as harmless."""
    if result["unreadable"] and not result["problematic"]:
        return {name: value if name in ALWAYS_KNOWN else None for name, value in result.items()}
    return result

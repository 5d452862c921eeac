"""OpenAI's format: POST /v1/moderations."""

from http import HTTPStatus
from typing import Any
from uuid import uuid4

from fastapi import Request, Response
from pydantic import BaseModel

from mtlhate.scoring.actions import KEEP
from mtlhate.serving.service import Service
from mtlhate.serving.wire import Json, Refusal, invalid, json_response, parse

CATEGORIES: dict[str, tuple[str, ...]] = {  # each of OpenAI's, and those of ours that a post must all be in
    "harassment": ("abuse",),
    "harassment/threatening": ("threat",),
    "hate": ("hate",),
    "hate/threatening": ("hate", "threat"),
    "illicit": (),
    "illicit/violent": (),
    "self-harm": (),
    "self-harm/instructions": (),
    "self-harm/intent": (),
    "sexual": (),
    "sexual/minors": (),
    "violence": (),
    "violence/graphic": (),
}
NULLABLE = ("illicit", "illicit/violent")  # the format demands true or false for every other category
ERROR_CODES = {HTTPStatus.UNAUTHORIZED: "invalid_api_key", HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_exceeded"}


class ModerationRequest(BaseModel):
    """The posts to moderate. Whichever `model` a request names, the served one answers."""

    input: Any


def scored_categories(service: Service) -> dict[str, tuple[str, ...]]:
    """Return those of OpenAI's categories that the model can score, each with ours."""
    return {name: ours for name, ours in CATEGORIES.items() if ours and set(ours) <= set(service.categories)}


async def answer(service: Service, request: Request) -> Response:
    """Answer with a result for each input."""
    service.require_key(request.headers, request.query_params)
    asked = parse(await service.read_body(request), ModerationRequest)
    results = await service.score(_texts(asked.input))
    scored = scored_categories(service)
    moderations = [_moderation(result, scored, service.categories) for result in results]
    return json_response({"id": f"modr-{uuid4().hex}", "model": "mtlhate", "results": moderations})


def refuse(refusal: Refusal) -> Response:
    """Answer with an error in OpenAI's envelope."""
    kind = "server_error" if refusal.status == HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    error = {"message": refusal.message, "type": kind, "param": None, "code": ERROR_CODES.get(refusal.status)}
    return json_response({"error": error | refusal.details}, refusal.status)


def _texts(given: Any) -> list[str]:
    """A list of strings is several inputs, and a list of parts is one."""
    match given:
        case str():
            return [given]
        case [_, *_] if all(isinstance(item, str) for item in given):
            return given
        case [_, *_] if all(isinstance(item, dict) for item in given):
            return ["\n".join(map(_text_of_part, given))]
    raise invalid("'input' must be a string, or a list of one or more strings or text parts.", param="input")


def _text_of_part(part: Json) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
    raise invalid('The model reads no images. Each part must be {"type": "text", "text": "..."}.', param="input")


def _moderation(result: Json, scored: dict[str, tuple[str, ...]], thresholds: dict[str, float]) -> Json:
    """Every category must have a number. One that was not scored is marked as OpenAI marks it: by no input type.

    An unreadable post is scored in no category. It is flagged, so that it does not pass as safe.
    """
    if result["unreadable"]:
        scored = {}
    applies = {name: all(result[f"{own}_score"] >= thresholds[own] for own in ours) for name, ours in scored.items()}
    scores = {name: min(result[f"{own}_score"] for own in ours) for name, ours in scored.items()}
    needs_attention = result["action"] != KEEP if "action" in result else result["problematic"]
    return {
        "flagged": result["unreadable"] or needs_attention or any(applies.values()),
        "categories": dict.fromkeys(CATEGORIES, False) | dict.fromkeys(NULLABLE) | applies,
        "category_scores": dict.fromkeys(CATEGORIES, 0.0) | scores,
        "category_applied_input_types": {name: ["text"] if name in scored else [] for name in CATEGORIES},
        "unreadable": result["unreadable"],
    }

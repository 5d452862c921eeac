"""Perspective's format: POST /v1alpha1/comments:analyze."""

from http import HTTPStatus
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field, model_validator
from pydantic.alias_generators import to_camel

from mtlhate.data.languages import languages_of_post
from mtlhate.serving.service import Service
from mtlhate.serving.wire import Json, Refusal, invalid, json_response, parse
from mtlhate.serving.workers import SpanRequest

ANALYZE, SUGGEST_SCORE = "/v1alpha1/comments:analyze", "/v1alpha1/comments:suggestscore"
MAX_COMMENT_BYTES = 20_480
CATEGORIES = {  # Perspective's attributes, and ours
    "TOXICITY": "abuse",
    "TOXICITY_FAST": "abuse",
    "IDENTITY_ATTACK": "hate",
    "INSULT": "insult",
    "THREAT": "threat",
    "PROFANITY": "profanity",
    "OBSCENE": "profanity",
}
ERROR_SCHEMA = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
STATUS_NAMES = {
    HTTPStatus.NOT_FOUND: "NOT_FOUND",
    HTTPStatus.REQUEST_TIMEOUT: "DEADLINE_EXCEEDED",
    HTTPStatus.TOO_MANY_REQUESTS: "RESOURCE_EXHAUSTED",
    HTTPStatus.INTERNAL_SERVER_ERROR: "INTERNAL",
    HTTPStatus.NOT_IMPLEMENTED: "UNIMPLEMENTED",
}


class Message(BaseModel, alias_generator=to_camel, populate_by_name=True):
    """An object in Google's JSON, where a field may be in camel or snake case, and null stands for its default."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class Comment(Message):
    """The post to score."""

    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] = "PLAIN_TEXT"


class AttributeOptions(Message):
    """How an attribute is to be scored. A score under the threshold is left out of the answer."""

    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] = "PROBABILITY"
    score_threshold: Annotated[float, Field(allow_inf_nan=False)] = 0.0


class AnalyzeRequest(Message):
    """The fields that change an answer. All others, such as `context`, are accepted unread."""

    comment: Comment = Comment()
    requested_attributes: dict[str, AttributeOptions] = {}
    languages: list[str] = []
    drop_unsupported_attributes: bool = False
    span_annotations: bool = False
    client_token: str = ""


def scored_attributes(service: Service) -> dict[str, str]:
    """Return the attributes that the model can score, each with its column. Our own names work in capitals too."""
    theirs = {name: own for name, own in CATEGORIES.items() if own in service.categories}
    ours = {own.upper(): own for own in [*service.categories, "problematic"]}
    return {name: f"{own}_score" for name, own in (theirs | ours).items()}


async def answer(service: Service, request: Request) -> Response:
    """Answer a request to analyse one comment."""
    service.require_key(request.headers, request.query_params)
    return await analyze(service, await service.read_body(request))


async def analyze(service: Service, body: bytes) -> Response:
    """Score the comment in a request's body."""
    asked = parse(body, AnalyzeRequest)
    text = _text_of(asked.comment)
    columns = _columns_of(asked, scored_attributes(service))
    if asked.languages and service.languages and _bases(asked.languages).isdisjoint(_bases(service.languages)):
        raise _unsupported_language(next(iter(columns)), "requestedLanguages", asked.languages)

    wants_spans = asked.span_annotations and service.detector.model.heads.span_tasks
    (result,) = await service.score([SpanRequest(text, context="") if wants_spans else text])
    detected = languages_of_post(text, expected=next(iter(service.languages), None))
    if result["unreadable"]:
        if foreign := [code for code in detected if code not in service.languages]:
            raise _unsupported_language(next(iter(columns)), "detectedLanguages", foreign)
        raise invalid("Unable to detect language", errorType="LANGUAGE_DETECTION_FAILED")

    spans = [
        (_utf16_offset(text, start), _utf16_offset(text, end), share) for start, end, share in _spans(text, result)
    ]
    scores = {}
    for name, column in columns.items():
        if result[column] >= asked.requested_attributes[name].score_threshold:
            by_span = [
                {"begin": begin, "end": end, "score": _score(result[column] * share)} for begin, end, share in spans
            ]
            scores[name] = {"spanScores": by_span, "summaryScore": _score(result[column])}
    detected = detected or service.languages[:1] or ["und"]
    fields = {
        "attributeScores": scores,
        "languages": asked.languages or detected[:1],
        "detectedLanguages": detected,
        "clientToken": asked.client_token,
    }
    return json_response({name: value for name, value in fields.items() if value})


async def suggest_score(service: Service, request: Request) -> Response:
    """Refuse feedback, which would otherwise be lost without a word."""
    raise Refusal(HTTPStatus.NOT_IMPLEMENTED, "This server stores no posts, so it takes no suggested scores.")


def refuse(refusal: Refusal) -> Response:
    """Answer with an error in Google's envelope. As there, a wrong key gets 400, since 401 makes the client log in."""
    status = HTTPStatus.BAD_REQUEST if refusal.status == HTTPStatus.UNAUTHORIZED else refusal.status
    error: Json = {
        "code": status,
        "message": refusal.message,
        "status": STATUS_NAMES.get(status, "INVALID_ARGUMENT"),
        "details": [
            {"@type": ERROR_SCHEMA, "errorType": STATUS_NAMES.get(status, "INVALID_REQUEST")} | refusal.details
        ],
    }
    return json_response({"error": error}, status)


def _spans(text: str, result: Json) -> list[tuple[int, int, float]]:
    """Return the marked spans with their shares of the comment's score, or else the whole comment with all of it.

    A span head says where a comment is toxic if it is, so a span of a harmless comment gets a low score.
    """
    return result.get("spans") or [(0, len(text), 1.0)]


def _utf16_offset(text: str, offset: int) -> int:
    return len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2


def _score(value: float) -> Json:
    return {"value": value, "type": "PROBABILITY"}


def _text_of(comment: Comment) -> str:
    if not comment.text.strip():
        raise invalid("Comment must be non-empty.", errorType="COMMENT_EMPTY")
    if (size := len(comment.text.encode(errors="surrogatepass"))) > MAX_COMMENT_BYTES:
        message = f"Comment text was too many bytes. Value ({size}) exceeded limit ({MAX_COMMENT_BYTES})."
        raise invalid(message, errorType="COMMENT_TOO_LONG")
    return comment.text


def _columns_of(asked: AnalyzeRequest, known: dict[str, str]) -> dict[str, str]:
    """Return each requested attribute's column.

    One that the model lacks is dropped on request, but only where its absence cannot be taken for a low score: so
    not if it has a threshold, and not if none would be left.
    """
    if not asked.requested_attributes:
        raise invalid("Missing requested_attributes", errorType="NO_REQUESTED_ATTRIBUTES")
    found = {
        name: known.get(name.partition("@")[0].removesuffix("_EXPERIMENTAL")) for name in asked.requested_attributes
    }
    columns = {name: column for name, column in found.items() if column}
    for name, options in asked.requested_attributes.items():
        can_be_dropped = asked.drop_unsupported_attributes and columns and not options.score_threshold
        if name not in columns and not can_be_dropped:
            raise invalid(f"Unknown requested attribute: {name}. This model scores: {', '.join(known)}.")
    return columns


def _bases(languages: list[str]) -> set[str]:
    return {code.partition("-")[0].lower() for code in languages}


def _unsupported_language(attribute: str, field: str, languages: list[str]) -> Refusal:
    return invalid(
        f"Attribute {attribute} does not support request languages: {', '.join(languages)}",
        errorType="LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        languageNotSupportedByAttributeError={field: languages, "attribute": attribute},
    )

"""What the three wire formats share: reading a request's JSON, and refusing a request."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ValidationError

Json = dict[str, Any]

RETRY_SECONDS = 1


class Refusal(Exception):
    """A request that gets an error for its answer. A format may add fields of its own as `details`."""

    def __init__(self, status: HTTPStatus, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.message, self.details = status, message, details


Refuse = Callable[[Refusal], Response]  # writes an error in one of the formats


def invalid(message: str, **details: Any) -> Refusal:
    """Return the refusal of a request that is at fault itself."""
    return Refusal(HTTPStatus.BAD_REQUEST, message, **details)


def parse[Schema: BaseModel](body: bytes, schema: type[Schema]) -> Schema:
    """Read a body by a schema. Python's parser is used because it accepts half an emoji, as in a post that was cut."""
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        raise invalid("The request's body is not valid JSON in UTF-8.") from None
    if not isinstance(content, dict):
        raise invalid("The request's body must be a JSON object.")
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def json_response(content: Json, status: HTTPStatus = HTTPStatus.OK) -> Response:
    """Answer in ASCII, which can repeat any string of a request."""
    headers = {"Retry-After": str(RETRY_SECONDS)} if status == HTTPStatus.TOO_MANY_REQUESTS else None
    return Response(json.dumps(content, allow_nan=False), status, headers, "application/json")

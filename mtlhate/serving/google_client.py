"""What Google's client needs besides Perspective's format: the discovery document, and calls in a batch."""

import asyncio
import email
import re
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote
from uuid import uuid4

from fastapi import Request, Response

from mtlhate.serving import perspective
from mtlhate.serving.service import Service
from mtlhate.serving.wire import Json, Refusal, invalid, json_response

DISCOVERY, BATCH = "/$discovery/rest", "/batch"
QUERY_PARAMETERS = ("key", "alt", "fields", "quotaUser", "$.xgafv")
BOUNDARY_LINE = re.compile(rb"(?:^|[\r\n])--")
NOT_A_BATCH = "A batch must be multipart/mixed, with an application/http request in each part."


async def describe(service: Service, request: Request) -> Response:
    """Answer with the discovery document. The client sends its calls to the address that this names."""
    parameters = {name: {"type": "string", "location": "query"} for name in QUERY_PARAMETERS}
    analyze = "Scores a comment. There are no scores by sentence: each attribute has one span, the whole comment."
    methods = {
        "analyze": _method(perspective.ANALYZE, analyze),
        "suggestscore": _method(perspective.SUGGEST_SCORE, "Not implemented, as this server stores no posts."),
    }
    return json_response(
        {
            "kind": "discovery#restDescription",
            "discoveryVersion": "v1",
            "name": "commentanalyzer",
            "version": "v1alpha1",
            "rootUrl": str(request.base_url),
            "servicePath": "",
            "batchPath": BATCH.removeprefix("/"),
            "parameters": parameters | {"prettyPrint": {"type": "boolean", "location": "query"}},
            "schemas": {name: {"id": name, "type": "object"} for name in ("Request", "Answer")},
            "resources": {"comments": {"methods": methods}},
        }
    )


def _method(path: str, description: str) -> Json:
    return {
        "id": f"commentanalyzer.comments.{path.rpartition(':')[2]}",
        "path": path.removeprefix("/"),
        "httpMethod": "POST",
        "description": description,
        "request": {"$ref": "Request"},
        "response": {"$ref": "Answer"},
    }


@dataclass
class Call:
    """One request inside a batch."""

    id: str
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, part: Message) -> "Call":
        """Read a part, which holds an HTTP request as it would be sent alone."""
        content = part.get_payload(decode=True)
        if part.get_content_type() != "application/http" or not isinstance(content, bytes):
            raise invalid(NOT_A_BATCH)
        head, *body = re.split(rb"\r?\n\r?\n", content, maxsplit=1)
        request_line, *header_lines = head.decode("latin-1").split("\n")
        method, _, target = request_line.partition(" ")
        path, _, query = target.partition(" ")[0].strip().partition("?")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in header_lines)}
        content_id = " ".join(str(part.get("Content-ID", "")).split()).strip("<>")
        return cls(content_id, method, unquote(path), dict(parse_qsl(query)), headers, b"".join(body))


async def answer_batch(service: Service, request: Request) -> Response:
    """Answer each call of a batch in a part of its own. The key may come with the batch, or with each call."""
    body = await service.read_body(request)
    service.require_count(len(BOUNDARY_LINE.findall(body)) - 1)  # before the slow parsing
    calls = _calls_in(request.headers.get("content-type", ""), body)
    responses = await asyncio.gather(*(_answer_call(service, request, call) for call in calls))
    boundary = f"batch_{uuid4().hex}"
    parts = [f"--{boundary}\r\n{_part(call, response)}\r\n" for call, response in zip(calls, responses, strict=True)]
    return Response("".join([*parts, f"--{boundary}--\r\n"]), media_type=f"multipart/mixed; boundary={boundary}")


def _calls_in(content_type: str, body: bytes) -> list[Call]:
    try:
        batch = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode("latin-1") + body)
    except RecursionError:
        raise invalid(NOT_A_BATCH) from None
    parts = batch.get_payload()
    if batch.get_content_type() != "multipart/mixed" or batch.defects or not isinstance(parts, list):
        raise invalid(NOT_A_BATCH)
    return [Call.of(part) for part in parts if isinstance(part, Message)]


async def _answer_call(service: Service, batch: Request, call: Call) -> Response:
    async def answer() -> Response:
        service.require_key({**batch.headers, **call.headers}, {**batch.query_params, **call.query})
        if call.method != "POST" or not call.path.endswith(perspective.ANALYZE):
            raise Refusal(HTTPStatus.NOT_FOUND, f"A batch takes only POST {perspective.ANALYZE}.")
        return await perspective.analyze(service, call.body)

    return await service.respond(perspective.ANALYZE, answer(), perspective.refuse)


def _part(call: Call, response: Response) -> str:
    status = HTTPStatus(response.status_code)
    return (
        f"Content-Type: application/http\r\nContent-ID: <response-{call.id}>\r\n\r\n"
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n\r\n"
        f"{bytes(response.body).decode()}"
    )

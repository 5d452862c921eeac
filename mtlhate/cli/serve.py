"""mtlhate serve"""

from typing import Annotated

from typer import Option

from mtlhate.cli import options


def serve(
    model: options.Model,
    host: Annotated[str, Option(help="The address to listen on. Any but a loopback one needs a key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 8080,
    allow_no_key: Annotated[bool, Option("--allow-no-key", help="Listen on any address without a key.")] = False,
    workers: Annotated[int, Option(help="Processes that share the CPU's cores. More of them serve more callers.")] = 1,
    max_body: Annotated[int, Option(help="The most bytes in a request.")] = 1_000_000,
    max_posts: Annotated[int, Option(help="The most posts in a request.")] = 1000,
    max_queue: Annotated[int, Option(help="The number of unanswered posts from which requests get 429.")] = 4096,
    remove_at: options.RemoveAt = None,
    review_at: options.ReviewAt = None,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
) -> None:
    """Score posts over HTTP, in our own format, Perspective's and OpenAI's.

    If $MTLHATE_API_KEY is set, callers must send it as their API key.
    """
    from mtlhate import serve

    serve(
        model,
        host=host,
        port=port,
        allow_no_key=allow_no_key,
        workers=workers,
        max_body=max_body,
        max_posts=max_posts,
        max_queue=max_queue,
        remove_at=remove_at,
        review_at=review_at,
        verdict=verdict,
        policy=policy or (),
        precision=precision,
        device=device,
        trust_code=trust_code,
    )

"""mtlhate serve"""

from typing import Annotated

from typer import Option

from mtlhate.cli import options


def serve(
    model: options.Model,
    host: Annotated[
        str, Option(help="The address to listen on. One that other machines can reach needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. With 0, a free one is picked.")] = 8080,
    allow_no_key: Annotated[
        bool, Option("--allow-no-key", help="Listen on any address, even without an API key.")
    ] = False,
    workers: Annotated[
        int, Option(help="How many processes share the CPU's cores. More of them serve more callers at once.")
    ] = 1,
    max_body: Annotated[int, Option(help="The largest number of bytes in a request.")] = 1_000_000,
    max_posts: Annotated[int, Option(help="The largest number of posts in a request.")] = 1000,
    max_queue: Annotated[
        int, Option(help="While this many posts are waiting, new requests get the status 429.")
    ] = 4096,
    remove_at: options.RemoveAt = None,
    review_at: options.ReviewAt = None,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
) -> None:
    """Score posts over HTTP, for mtlhate's own API and for clients of Perspective or OpenAI's moderation API.

    If $MTLHATE_API_KEY is set, callers must send it as their API key.

    Example:
      mtlhate serve runs/open/model
      mtlhate serve runs/open/model --port 9000 --remove-at 0.9 --review-at 0.5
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

"""The server's queue, limits, signals and address."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

import mtlhate
from experiments.bench import overload
from mtlhate import Detector, MtlhateError
from mtlhate.serving import service
from tests.serving.support import KEY, serving, wait_until
from tests.support import FORUM, cli

ANALYZE = "/v1alpha1/comments:analyze"
POSTS = FORUM["post"].tolist()
COMMENT = {"comment": {"text": "Hi"}, "requestedAttributes": {"PROBLEMATIC": {}}}


def with_faults(gate):
    """The model stands still while the file `gate` exists, fails on one post, and gives NaN for another."""
    prepare, score = Detector.prepare, Detector.score

    def faulty_prepare(self, texts):
        while gate.exists():
            time.sleep(0.01)
        self.texts = texts
        if "poison" in texts:
            raise ValueError(texts)
        return prepare(self, texts)

    def faulty_score(self, posts):
        columns = score(self, posts)
        columns["problematic_score"][[text == "void" for text in self.texts]] = np.nan
        return columns

    Detector.prepare, Detector.score = faulty_prepare, faulty_score
    service.BODY_SECONDS, service.BODIES_AT_ONCE = 0.5, 1


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "closed"


@pytest.fixture(scope="module")
def server(run, gate):
    limits = ["--max-body", 150_000, "--max-posts", 600, "--max-queue", 20]
    with serving(gate.parent, run, *limits, before=partial(with_faults, gate)) as server:
        yield server


@pytest.fixture
def callers(gate):
    with ThreadPoolExecutor(20) as pool:
        yield pool
        gate.unlink(missing_ok=True)


def scores_of(answers):
    return [result["problematic_score"] for answer in answers for result in answer.json()["results"]]


def library_scores(run, posts):
    return pytest.approx(Detector.load(run).predict(posts)["problematic_score"].tolist(), abs=1e-5)


def hold(server, gate, callers, posts):
    """Send each post in a request of its own, and return once they all wait for the model."""
    gate.touch()
    futures = [callers.submit(server.predict, post) for post in posts]
    wait_until(lambda: server.metric("mtlhate_queued_posts") == len(posts))
    return futures


def test_waiting_requests_share_batches_and_a_full_queue_refuses_more(server, gate, callers, run):
    batches = server.metric("mtlhate_batch_posts_count")
    futures = hold(server, gate, callers, POSTS[:20])
    refusals = [server.predict("Hi"), server.post("/v1/moderations", {"input": "Hi"}), server.post(ANALYZE, COMMENT)]
    assert [(answer.status_code, answer.headers["Retry-After"]) for answer in refusals] == [(429, "1")] * 3
    assert refusals[2].json()["error"]["status"] == "RESOURCE_EXHAUSTED"
    assert server.get("/health").status_code == 200
    gate.unlink()
    assert scores_of(future.result() for future in futures) == library_scores(run, POSTS[:20])
    assert server.metric("mtlhate_batch_posts_count") <= batches + 2
    assert server.metric('mtlhate_requests_total{route="/v1/moderations",status="429"}') == 1
    assert server.metric("mtlhate_queued_posts") == 0


def test_a_post_that_fails_fails_only_its_own_request_and_is_not_logged(server, gate, callers):
    futures = hold(server, gate, callers, ["first"])
    futures += [callers.submit(server.predict, post) for post in ("poison", "fine", "void")]
    wait_until(lambda: server.metric("mtlhate_queued_posts") == 4)
    gate.unlink()
    assert [future.result().status_code for future in futures] == [200, 500, 200, 500]
    assert server.post(f"{ANALYZE}?key={KEY}", COMMENT | {"comment": {"text": "void"}}).status_code == 500
    assert "ValueError" in server.log()
    assert "poison" not in server.log()
    assert KEY not in server.log()


def test_a_large_request_is_scored_in_several_batches_and_stays_in_order(server, run):
    batches, posts = server.metric("mtlhate_batch_posts_count"), POSTS * 4
    assert scores_of([server.predict(*posts)]) == library_scores(run, posts)
    assert server.metric("mtlhate_batch_posts_count") == batches + 3


def test_too_much_gets_413(server):
    chunks = (b" " * 10_000 for _ in range(16))
    answers = [server.predict(*["a"] * 601), server.predict("a" * 100_001), server.predict("a" * 150_000)]
    answers += [server.post("/v1/moderations", data=chunks), server.post("/batch", data=b" " * 150_001)]
    answers.append(server.post("/batch", data=b"--b\n\n" * 601 + b"--b--"))
    assert [answer.status_code for answer in answers] == [413] * 6
    assert all("limit" in answer.json()["error"]["message"] for answer in answers)


def test_bodies_that_do_not_end_are_given_up(server):
    request = f"POST /v1/predict?key={KEY} HTTP/1.1\r\nHost: a\r\nContent-Length: 150000\r\n\r\n".encode()
    address = "127.0.0.1", urlsplit(server.url).port
    with socket.create_connection(address, 60) as first, socket.create_connection(address, 60) as second:
        for connection in (first, second):
            connection.sendall(request + b" " * 100_000)
        assert {connection.recv(100).split()[1] for connection in (first, second)} == {b"408", b"429"}
    assert server.predict("a " * 40_000).status_code == 200


def test_a_model_without_categories_makes_up_no_scores(server):
    answer = server.post(ANALYZE, COMMENT | {"requestedAttributes": {"TOXICITY": {}}})
    assert answer.json()["error"]["message"].endswith("TOXICITY. This model scores: PROBLEMATIC.")
    (result,) = server.post("/v1/moderations", {"input": "Zorblins are all liars."}).json()["results"]
    assert result["flagged"]
    assert not any(result["category_applied_input_types"].values())


def is_listening(server):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", urlsplit(server.url).port)):
        return True
    return False


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_drains(run, gate, callers, tmp_path, workers):
    with serving(tmp_path, run, "--workers", workers, key="", before=partial(with_faults, gate)) as server:
        futures = hold(server, gate, callers, POSTS[:8])
        main = psutil.Process(server.process.pid)
        for process in [*main.children(), main]:
            process.terminate()
        wait_until(lambda: not is_listening(server))
        gate.unlink()
        assert scores_of(future.result() for future in futures) == library_scores(run, POSTS[:8])
        assert "Traceback" not in server.wait().ok().err


def test_a_dead_worker_fails_one_batch_and_the_health_check_and_none_outlives_the_server(run, tmp_path):
    with serving(tmp_path, run, "--workers", 2) as server:
        first, second = psutil.Process(server.process.pid).children()
        os.kill(first.pid, signal.SIGKILL)
        assert sorted(server.predict("Hi").status_code for _ in range(6)) == [200] * 5 + [500]
        assert server.get("/health").status_code == 503
    wait_until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)


def test_an_address_beyond_loopback_needs_a_key(run, monkeypatch):
    monkeypatch.delenv("MTLHATE_API_KEY", raising=False)
    monkeypatch.setattr(socket, "create_server", mock.Mock(side_effect=OSError("it would have listened")))
    for host in ("0.0.0.0", "::", "0"):
        assert "needs a key" in cli("serve", run, "--host", host).error()
        assert "would have listened" in cli("serve", run, "--host", host, "--allow-no-key").error()
    with pytest.raises(MtlhateError, match="needs a key"):
        mtlhate.serve(run, host="0.0.0.0", key=" ")
    with pytest.raises(MtlhateError, match="would have listened"):
        mtlhate.serve(run, host="0.0.0.0", key=KEY)


def test_wrong_settings_get_one_line(server, run):
    assert "Choose another with --port" in cli("serve", run, "--port", urlsplit(server.url).port).error()
    for option in ("--max-queue", "--workers", "--remove-at"):
        assert option in cli("serve", run, "--port", 0, option, 0).error()
    with pytest.raises(MtlhateError, match="already loaded"):
        mtlhate.serve(Detector.load(run), port=0, remove_at=0.9)


def test_under_overload_every_answer_is_its_own_requests(run):
    outcome = overload.overload(run, POSTS, seconds=1)
    assert outcome.statuses.keys() - {400} == {200, 429}
    assert outcome.wrong == 0
    assert outcome.wrong_if_swapped > 0.9

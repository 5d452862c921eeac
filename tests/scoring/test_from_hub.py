"""Saved models from the Hugging Face hub, for which a server on loopback stands in."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub.constants
import pandas as pd
import pytest
import torch

from mtlhate import Detector, MtlhateError
from tests.support import FORUM, cli, weights, write_config

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """Has one model, zorblin/detector, with the revisions `main` and `v1`."""

    def do_GET(self):
        self.server.asked.append(path := urlsplit(self.path).path)
        folder = self.server.model
        files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}
        revision, _, name = path.partition("/resolve/")[2].partition("/")
        if "/zorblin/detector" not in path:
            self.reply(b"", "RepoNotFound")
        elif "/tree/" in path:
            tree = [{"type": "file", "path": name, "size": len(file), "oid": oid(file)} for name, file in files.items()]
            self.reply(json.dumps(tree).encode())
        elif path.startswith("/api/"):
            listing = [{"rfilename": name} for name in files]
            self.reply(json.dumps({"id": "zorblin/detector", "sha": COMMIT, "siblings": listing}).encode())
        elif revision not in ("main", "v1", COMMIT):
            self.reply(b"", "RevisionNotFound")
        else:
            self.reply(files.get(name, b""), None if name in files else "EntryNotFound")

    do_HEAD = do_GET

    def reply(self, content, error=None):
        self.send_response(404 if error else 200)
        headers = {"X-Error-Code": error or "", "X-Repo-Commit": COMMIT, "ETag": oid(content)}
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(run, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.model, server.asked = shutil.copytree(run / "model", tmp_path / "published"), []
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": url,
        "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr("mtlhate.hub._hub_answers", lambda: True)
    monkeypatch.chdir(tmp_path)
    FORUM.assign(post=FORUM["post"] + " Yes.").to_csv("posts.csv")
    yield server
    server.shutdown()
    server.server_close()


def test_a_model_comes_from_the_hub_without_its_pickles_and_then_from_the_cache(hub, run, monkeypatch):
    (hub.model / "encoder" / "pytorch_model.bin").write_bytes(b"a pickle")
    expected = Detector.load(run).predict(FORUM["post"])
    pd.testing.assert_frame_equal(Detector.load("zorblin/detector@v1").predict(FORUM["post"]), expected)
    assert "/zorblin/detector/resolve/v1/detector.json" in hub.asked
    cli("predict", "zorblin/detector", "posts.csv", "-o", "scored.csv").ok()
    assert cli("evaluate", "zorblin/detector", "posts.csv", "--problematic", "hate", "--json").json()["verdict"][
        "posts"
    ]
    assert not list(Path("cache").rglob("*.bin"))

    hub.asked.clear()
    monkeypatch.setattr("mtlhate.hub._hub_answers", lambda: False)
    pd.testing.assert_frame_equal(Detector.load("zorblin/detector").predict(FORUM["post"]), expected)
    with pytest.raises(MtlhateError, match="There is no folder rnus/open"):
        Detector.load("rnus/open")
    assert not hub.asked


def test_a_model_comes_from_the_hub_with_a_timeout_that_stands_for_never(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert len(Detector.load("zorblin/detector").predict(FORUM["post"])) == len(FORUM)


def test_training_continues_from_a_model_on_the_hub(hub, run, tmp_path, encoder):
    frozen = {"learning_rate": 0, "head_learning_rate": 0}
    config = write_config(tmp_path, encoder, model={"init": "zorblin/detector"}, training=frozen)
    cli("train", config, "trainer.max_steps=1").ok()
    continued, published = weights(tmp_path / "run"), weights(run)
    torch.testing.assert_close(continued, {name: published[name] for name in continued})


def test_a_hub_models_code_runs_only_if_trusted(hub):
    (hub.model / "code").mkdir()
    code = "open('ran', 'w').close()\nimport mtlhate\nclass Mine(mtlhate.SingleLabelTask): pass"
    (hub.model / "code" / "mine.py").write_text(code)
    manifest = json.loads((hub.model / "detector.json").read_text())
    manifest["datasets"][0]["task"] = "code/mine.py:Mine"
    (hub.model / "detector.json").write_text(json.dumps(manifest))
    predict = ["predict", "zorblin/detector", "posts.csv", "-o", "scored.csv"]
    assert "--trust-code" in cli(*predict).error()
    assert not Path("ran").exists()
    cli(*predict, "--trust-code").ok()
    assert Path("ran").exists()


def test_a_mistyped_name_gets_a_clear_error_and_a_path_never_goes_to_the_hub(hub):
    def error_for(name):
        return cli("predict", name, "posts.csv", "-o", "scored.csv").error()

    for path in ("published/modle", "./zorblin/detector", "runs/open/model", "detector"):
        assert "is not a model folder" in error_for(path)
    with pytest.raises(MtlhateError, match="is not a model folder"):
        Detector.load(Path("zorblin/detector"))
    assert not hub.asked
    assert "There is no folder rnus/open, and no mtlhate model" in error_for("rnus/open")
    assert "Cannot load the model 'zorblin/detector'" in error_for("zorblin/detector@v2")
    (hub.model / "detector.json").unlink()
    assert "no mtlhate model of that name" in error_for("zorblin/detector")

"""Models and datasets from the Hugging Face hub, for which a server on loopback stands in."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import datasets
import huggingface_hub.constants
import pytest
import transformers

from tests.support import FORUM, SIZES, cli, write_config


class GatedHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def gated_hub(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), GatedHub)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", url)
    monkeypatch.setattr(
        huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("mtlhate.hub._hub_answers", lambda: True)
    yield url
    server.shutdown()
    server.server_close()


def errors_for(model, folder):
    """Return what `train` and `zeroshot` say of a model that they cannot use."""
    (folder / "posts.csv").write_text("text,label\nfine,0\nrude,1\n")
    return [cli("train", write_config(folder, model)).error(), cli("zeroshot", model, folder / "posts.csv").error()]


def test_a_gated_models_error_has_its_link(tmp_path, gated_hub):
    for error in errors_for("zorblin/gated", tmp_path):
        assert f"{gated_hub}/zorblin/gated" in error
        assert "hf auth login" in error


def test_a_tokenizer_without_a_fast_backend_is_named(tmp_path):
    model = tmp_path / "tweets"
    transformers.RobertaConfig(**SIZES).save_pretrained(model)
    (model / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    (model / "vocab.txt").write_text("".join(f"{letter} 1\n" for letter in "abcdefghijklmnop"))
    (model / "bpe.codes").write_text("a b 1\n")
    for error in errors_for(model, tmp_path):
        assert "BertweetTokenizer" in error
        assert "fast tokenizer" in error


def test_a_datasets_revision_is_the_one_that_is_loaded(tmp_path, encoder, monkeypatch):
    revisions = {None: FORUM, "2024": FORUM[:100]}

    def load_dataset(path, name=None, *, revision=None):
        return datasets.Dataset.from_pandas(revisions[revision])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    mine = {"huggingface": "zorblin/forum", "text": "post", "problematic": ["hate"]}
    for revision, posts in revisions.items():
        config = write_config(tmp_path, encoder, datasets={"mine": mine | {"revision": revision}})
        assert sum(cli("datasets", "check", config, "--json").json()["mine"]["splits"].values()) == len(posts)


@pytest.mark.parametrize("source", [{"path": "forum.csv"}, {"huggingface": "."}])
def test_a_revision_is_not_ignored_for_local_data(tmp_path, encoder, source):
    config = write_config(tmp_path, encoder, datasets={"mine": source | {"revision": "v1"}})
    assert "'revision'" in cli("datasets", "check", config).error()

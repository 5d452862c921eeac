import hashlib
import io
import subprocess
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from mtlhate import Download, check_datasets, fetch_datasets, list_datasets
from mtlhate.config import load_config
from mtlhate.corpora.davidson import Davidson
from mtlhate.data.downloads import read_archive
from tests.support import FORUM, ROOT, cli

CONTENT = FORUM.assign(tweet=FORUM["post"], **{"class": [0, 1, 2] * 50}).to_csv().encode()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.path.startswith("/at-first/"):
            self.path = self.path.removeprefix("/at-first") if self.server.requests < 3 else "/whole"
        self.send_response({"/gone": 404, "/busy": 503}.get(self.path, 200))
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/cut": CONTENT[:100], "/altered": CONTENT.upper()}.get(self.path, CONTENT))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def publisher(monkeypatch):
    """Davidson's file, from a server of our own."""
    monkeypatch.setattr("mtlhate.data.downloads.RETRY_SECONDS", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def serve(path):
            address, checksum = f"http://127.0.0.1:{server.server_port}/{path}", hashlib.sha256(CONTENT).hexdigest()
            monkeypatch.setattr(Davidson, "downloads", [Download("labeled_data.csv", address, f"sha256:{checksum}")])
            return server

        server.requests = 0
        yield serve
        server.shutdown()


def test_a_corpus_is_fetched_once_and_then_reads(publisher, tmp_path):
    server = publisher("whole")
    for _ in range(2):
        cli("datasets", "fetch", "davidson", "--data-dir", tmp_path).ok()
    assert server.requests == 1
    assert cli("datasets", "list", "--data-dir", tmp_path, "--json").json()["davidson"]["on_disk"]
    report = cli("datasets", "check", "davidson", "--data-dir", tmp_path, "--json").json()
    assert report["davidson"]["labels"] == {"hate": 50, "offensive": 50, "neither": 50}


@pytest.mark.parametrize(
    ("path", "cause", "tries"),
    [("gone", "status 404", 1), ("busy", "status 503", 3), ("cut", "Cannot download", 3), ("altered", "checksum", 1)],
)
def test_a_failed_download_leaves_no_file(publisher, tmp_path, path, cause, tries):
    server = publisher(path)
    assert cause in cli("datasets", "fetch", "davidson", "--data-dir", tmp_path).error()
    assert not list(tmp_path.glob("davidson/*"))
    assert server.requests == tries


@pytest.mark.parametrize("fault", ["busy", "cut"])
def test_a_download_is_tried_again_after_a_passing_fault(publisher, tmp_path, fault):
    publisher(f"at-first/{fault}")
    assert "Trying again" in cli("datasets", "fetch", "davidson", "--data-dir", tmp_path).ok().err
    assert (tmp_path / "davidson" / "labeled_data.csv").read_bytes() == CONTENT


def test_a_users_own_copy_is_not_replaced(publisher, tmp_path):
    publisher("whole")
    (tmp_path / "davidson").mkdir()
    (tmp_path / "davidson" / "labeled_data.csv").write_text("mine")
    assert "not the publisher's file" in cli("datasets", "fetch", "davidson", "--data-dir", tmp_path).ok().err
    assert (tmp_path / "davidson" / "labeled_data.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "where"), [("hateval", "unito.it"), ("hasoc2019", "hasocfire"), ("waseem", "tweet ids")]
)
def test_a_closed_corpus_says_where_to_ask_and_does_not_stop_the_rest(publisher, tmp_path, name, where):
    publisher("whole")
    error = cli("datasets", "fetch", name, "davidson", "--data-dir", tmp_path).error()
    assert where in error
    assert str(tmp_path / name) in error
    assert (tmp_path / "davidson" / "labeled_data.csv").read_bytes() == CONTENT


def test_a_git_checksum_is_gits(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    blob = subprocess.check_output(["git", "hash-object", tmp_path / "file"], text=True).strip()
    assert Download("", "", f"git:{blob}").matches(tmp_path / "file")


def test_an_archives_checksum_covers_its_data_not_its_packing(tmp_path):
    def pack(name, **files):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            for file, content in files.items():
                member = tarfile.TarInfo(f"{name}/{file}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return tmp_path / name

    download = Download("", "", "", members=("data",))
    download = replace(download, checksum="tar:" + download._checksum("tar", pack("a", data1=b"x", data2=b"y")))
    assert download.matches(pack("b", readme=b"z", data2=b"y", data1=b"x"))
    assert not download.matches(pack("c", data1=b"x", data2=b"changed"))
    assert read_archive(tmp_path / "b", ("data",)) == {"data1": b"x", "data2": b"y"}


def test_a_configs_excluded_corpus_is_fetched_and_checked_too(publisher, tmp_path):
    publisher("whole")
    more = FORUM.assign(post=FORUM["post"] + " Indeed.")
    pd.concat([FORUM[:10], more]).to_csv(tmp_path / "own.csv")
    own = f"{{path: {tmp_path / 'own.csv'}, text: post, problematic: hate}}"
    config = tmp_path / "job.yaml"
    config.write_text(f"datasets: {{own: {own}}}\nexclude: [davidson]\nexperiment: {{seeds: [1]}}")
    assert fetch_datasets(config, data_dir=tmp_path)["davidson"] == {"folder": str(tmp_path / "davidson")}
    assert list_datasets(data_dir=tmp_path)["davidson"]["on_disk"]
    assert check_datasets(config, data_dir=tmp_path)["own"]["dropped"]["also in davidson"] in range(7, 11)


@pytest.mark.parametrize("file", ["open.yaml", "commercial.yaml"])
def test_the_open_detectors_corpora_can_all_be_fetched_or_need_no_files(tmp_path, file):
    config, known = load_config(ROOT / "experiments" / file), list_datasets(data_dir=tmp_path)
    assert all(known[name]["fetchable"] or known[name]["on_disk"] for name in config.datasets | config.exclude)

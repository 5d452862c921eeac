"""What goes wrong around any command: each ends in one line that names the cause, and loses nothing."""

import json
import os
import resource
import shutil
import signal
import socket
import zipfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

import mtlhate
from mtlhate import Detector
from mtlhate.scoring import bulk
from mtlhate.tables import records, workbook
from tests.support import CHAT, Process, cli, from_hub, make_encoder, write_config

WRITERS = [
    "train job.yaml output=locked/run",
    "experiment job.yaml output=locked/report",
    "predict run posts.csv -o locked/out.csv",
    "adapt run posts.csv -o locked/model",
    "export run -o locked/onnx",
    "analyze run posts.csv -o locked/findings",
    "zeroshot encoder posts.csv -o locked/out.csv",
    "annotate select posts.csv -o locked/out.csv --model run",
    "annotate export posts.csv -o locked/out.csv",
    "annotate workers votes.csv -o locked/out.csv",
    "annotate aggregate votes.csv -o locked/out.csv",
    "annotate aggregate votes.csv -o out.csv --report locked/votes.html",
]
MODEL_READERS = [
    "predict run posts.csv -o out.csv",
    "evaluate run posts.csv",
    "adapt run posts.csv -o out",
    "export run -o out",
    "analyze run posts.csv -o out",
    "explain run hello",
    "annotate select posts.csv -o out.csv --model run",
]


@pytest.fixture
def desk(tmp_path, monkeypatch, run, encoder):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "run")
    Path("encoder").symlink_to(encoder)
    write_config(tmp_path, encoder)
    pd.DataFrame({"text": CHAT["message"] + " Yes.", "label": CHAT["verdict"]}).to_csv("posts.csv", index=False)
    Path("votes.csv").write_text("item,worker,label\n1,a,hate\n1,b,abuse\n")
    return tmp_path


def refused(command):
    """The error of a command that leaves no file behind."""
    before = sorted(Path().rglob("*"))
    error = cli(*command.split()).error()
    assert sorted(Path().rglob("*")) == before
    return error


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("command", WRITERS)
def test_a_read_only_output_is_refused_before_the_work(desk, monkeypatch, command):
    Path("locked").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked")  # the mode would not bind root
    assert "locked is not writable" in refused(command)


def test_the_working_folder_is_no_output(desk, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    assert "working folder" in refused("export ../run -o .")


@pytest.mark.parametrize("command", MODEL_READERS)
def test_a_model_that_is_cut_short_or_from_a_newer_release(desk, command):
    cut_short(Path("run/model/encoder/model.safetensors"))
    assert ("is damaged" if command.startswith("predict") else "Cannot load") in refused(command)
    Path("run/model/detector.json").write_text('{"format": 99}')
    assert "upgrade mtlhate" in refused(command)


@pytest.mark.parametrize("file", ["run.json", "metrics.json"])
def test_a_run_folder_that_is_cut_short(desk, file):
    cut_short(Path("run", file))
    assert f"{file} is damaged" in refused("train run/config.yaml output=run")


def test_a_run_folder_from_a_newer_release(desk):
    Path("run/run.json").write_text('{"format": 99}')
    assert "upgrade mtlhate" in refused("train run/config.yaml output=run")


def test_code_that_a_model_folder_names_is_not_run_unasked(desk):
    Path("run/model/own.py").write_text("open('ran', 'w')")
    manifest = json.loads(Path("run/model/detector.json").read_text())
    manifest["training"]["datasets"]["chat"]["module"] = "run/model/own.py:Chat"
    Path("run/model/detector.json").write_text(json.dumps(manifest))
    assert "--trust-code" in refused("evaluate run chat")
    cli("evaluate", "run", "chat", "--trust-code")
    assert Path("ran").exists()


def without_network():
    def refuse(*arguments, **options):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    socket.getaddrinfo = refuse


@pytest.mark.parametrize(
    "command", ["train job.yaml output=new trainer.max_steps=1 model.encoder={}", "zeroshot {} few.csv"]
)
def test_a_downloaded_encoder_needs_no_network(desk, command):
    Path("few.csv").write_text("text,label\nhello,0\nyou fool,1\n")
    cli("zeroshot", name := from_hub("sentence-transformers/all-MiniLM-L6-v2"), "few.csv").ok()
    assert "Retrying" not in Process(desk, *command.format(name).split(), before=without_network).wait().ok().err


def ctrl_c_in_the_third_part():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    bulk.CHUNK, score, calls = 10, Detector.score, []

    def interrupted(*arguments):
        calls.append(True)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return score(*arguments)

    Detector.score = interrupted


def test_ctrl_c_keeps_the_scored_parts_and_an_earlier_output(desk):
    Path("out.csv").write_text("earlier")
    stopped = Process(desk, "predict", "run", "posts.csv", "-o", "out.csv", before=ctrl_c_in_the_third_part).wait()
    assert (stopped.status, stopped.err.splitlines()[-1][:8]) == (130, "Stopped.")
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(Path("out.csv.parts").glob("*/*.arrow"))) == 2


def test_a_bad_last_row_is_found_before_any_scoring(desk, monkeypatch):
    Path("posts.csv").write_text(f"{Path('posts.csv').read_text()}a,b,c\n")
    monkeypatch.setattr(bulk, "CHUNK", 10)
    monkeypatch.delattr(Detector, "score")
    assert "line 157" in refused("predict run posts.csv -o out.csv")


def with_little_memory(megabytes):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))


def capped(desk, command, megabytes=1500):
    if not Path("/proc/self/statm").exists():
        pytest.skip("needs Linux")
    return Process(desk, *command.split(), before=partial(with_little_memory, megabytes)).wait().error()


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
PAST_A_LIMIT = {
    "aliases.yaml": (lambda: ALIASES, "over 20,000 values"),
    "endless.yaml": (lambda: "datasets: &all {own: {path: *all}}", "over 20 levels"),
    "deep.yaml": (lambda: "[" * 5000, "over 20 levels"),
    "large.yaml": (lambda: "a,b\n" * 300_000, "over 1,000,000 bytes"),
    "wide.csv": (lambda: f"text{',a' * 100_000}\n", "over 5,000 columns"),
    "keys.jsonl": (lambda: "".join(f'{{"text": "a", "{n}": 1}}\n' for n in range(40_000)), "over 5,000 columns"),
    "line.csv": (lambda: f"text\n{'a' * 10_000_001}", "longer than 10,000,000"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory(desk, name):
    content, cause = PAST_A_LIMIT[name]
    Path(name).write_text(content())
    assert cause in capped(desk, f"train {name}" if name.endswith(".yaml") else f"predict run {name} -o out.csv")


def test_a_stray_cell_far_from_the_table(desk):
    with xlsxwriter.Workbook("far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["text", "hello"])
        sheet.write(1_000_000, 16_000, "x")
    assert "stray one" in capped(desk, "predict run far.xlsx -o out.csv")


def test_files_that_are_read_whole_have_a_size_limit(desk, monkeypatch):
    pd.read_csv("posts.csv").to_json("posts.json", orient="records", indent=1)
    pd.read_csv("posts.csv").to_excel("posts.xlsx")
    assert max(member.file_size for member in zipfile.ZipFile("posts.xlsx").infolist()) > 5000
    monkeypatch.setattr(records, "MAX_DOCUMENT", 5000)
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 5000)
    assert "Save it as JSON Lines" in refused("predict run posts.json -o out.csv")
    assert "Save it as CSV" in refused("predict run posts.xlsx -o out.csv")


def test_running_out_of_memory_is_one_line(desk):
    Path("large.json").write_text(f"[{'[],' * 10_000_000}[]]")
    assert "Out of memory" in capped(desk, "annotate export large.json -o out.csv", megabytes=300)


@pytest.mark.parametrize("command", [command for command in MODEL_READERS if "posts.csv" in command])
def test_a_usual_column_never_silently_beats_the_one_that_the_model_was_trained_on(desk, command):
    pd.read_csv("posts.csv").assign(Message="hello").to_csv("posts.csv")
    assert "both 'text' and 'Message'" in refused(command)


@pytest.mark.parametrize("command", ["evaluate run chat", "zeroshot encoder fox"])
def test_a_files_options_are_not_ignored_for_a_dataset(desk, command):
    assert "are for files" in refused(f"{command} --text-column body")


def test_a_read_only_file_is_not_replaced(desk, monkeypatch):
    Path("kept.csv").write_text("mine")
    monkeypatch.setattr(os, "access", lambda path, mode: (Path(path).name, mode) != ("kept.csv", os.W_OK))
    assert "read-only" in refused("predict run posts.csv -o kept.csv")


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2"])
def test_a_placeholder_tokenizer_is_not_trained_on(desk, family):
    for file in make_encoder(desk / "bare", family).glob("tokenizer*"):
        file.unlink()
    assert "without its tokenizer's vocabulary" in cli("train", "job.yaml", "output=new", "model.encoder=bare").error()


def test_python_calls_take_paths_and_names_as_people_write_them(desk, monkeypatch):
    monkeypatch.setenv("HOME", str(desk))
    assert mtlhate.score_file("~/run", "~/posts.csv", "~/scored.csv") == len(CHAT)
    evaluated = mtlhate.evaluate("~/run", "~/posts.csv", problematic="hate", harmless="neutral", by="label")
    assert evaluated["by"]["label"]["hate"]["posts"] == 40
    mtlhate.adapt("~/run", "~/posts.csv", "~/adapted", problematic="abuse", harmless="neutral")
    mtlhate.select("~/scored.csv", "~/chosen.csv")
    mtlhate.write_votes_report(mtlhate.aggregate("~/votes.csv", "~/labels"), "~/votes.html")
    assert list(mtlhate.read_columns("~/chosen.csv", ["text", "item"])) == ["text", "item"]
    assert list(mtlhate.check_datasets("~/job.yaml")) == ["forum", "chat"]
    assert [name for name in ("~", "adapted", "labels", "votes.html") if Path(name).exists()] == [
        "adapted",
        "labels",
        "votes.html",
    ]

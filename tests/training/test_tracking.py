"""The real W&B client, offline and against a stand-in server."""

import atexit
import json
import multiprocessing.util
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
import yaml

from tests.support import CHAT, FAULTY, FORUM, ROOT, Process, metrics, page, wandb_history, wandb_records, write_config
from tests.training.wandb_server import API_KEY, WandbServer

POSTS = [*FORUM["post"], *CHAT["message"]]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """The client knows no other server, and none of the user's own keys and settings."""
    server = WandbServer()
    for variable in [name for name in os.environ if name.startswith("WANDB_") and not name.endswith("_DIR")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "40")
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "staging"))
    monkeypatch.setenv("NETRC", str(netrc := tmp_path / "netrc"))
    netrc.write_text(f"machine {server.url.removeprefix('http://')} login user password {API_KEY}\n")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def train(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets=FAULTY, wandb=None)

    def run(*overrides, before=None, **environment):
        return Process(tmp_path, "train", config, *overrides, env=environment, before=before).wait()

    return run


def wandb_command(folder, command):
    """Run W&B's own command line in a shell's manner, with an agent that does not wait five seconds between polls."""
    words = [str(part) for word in shlex.split(command) for part in sorted(folder.glob(word)) or [word]]
    program = "import wandb.cli.cli, wandb.wandb_agent as a; a.Agent.POLL_INTERVAL = 0.2; wandb.cli.cli.cli()"
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false", "PYTHONPATH": str(ROOT)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    arguments = [sys.executable, "-c", program, *words[1:]]
    result = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr
    return result.stderr


def everything_written(run):
    files = [*run.glob("wandb/**/*"), *(run.parent / "staging").rglob("*")]
    return b"".join(path.read_bytes() for path in files if path.is_file()).decode(errors="ignore").lower()


def assert_private(text, tmp_path):
    assert not [folder for folder in (tmp_path.parent, ROOT, sys.prefix) if str(folder) in text]
    assert not re.search(rf"""["' ]{re.escape(socket.gethostname())}\\*["'\n]""", text)
    assert not [post for post in POSTS if post in text]


def assert_one_unbroken_run(server):
    ((run_id, run),) = server.runs.items()
    history = server.history[run_id]
    assert [row["_step"] for row in history] == list(range(len(history)))
    assert [row["trainer/global_step"] for row in history if "train/chat/loss" in row] == [7, 15]
    assert "test/macro_f1" in history[-1]
    assert run["exitcode"] == 0


def test_by_default_an_offline_run_gets_the_metrics_and_nothing_private(tmp_path, train, server):
    train("wandb.group=family", "wandb.tags=[a,b]").ok()
    assert not server.received
    run = tmp_path / "run"
    history = {key: value for row in wandb_history(run) for key, value in row.items()}
    assert history["test/chat/macro_f1"] == metrics(run)["test"]["chat"]["macro_f1"]
    for key in ("train/forum/loss", "train/chat/loss", "validation/chat/macro_f1", "train/posts_per_second"):
        assert history[key] > 0
    assert "learning_rate/encoder" in history
    table = json.loads(next(run.glob("wandb/offline-run-*/files/media/table/test/chat/confusion*")).read_text())
    assert [cell[2] for cell in table["data"]] == [n for row in metrics(run)["test"]["chat"]["confusion"] for n in row]

    records = wandb_records(run)
    start = next(record.run for record in records if record.HasField("run"))
    assert (start.project, start.display_name, start.run_group, start.tags) == ("mtlhate", "run", "family", ["a", "b"])
    config = {item.key: json.loads(item.value_json) for item in start.config.update}
    assert (config["training"]["batch_size"], config["datasets"]["chat"]["path"]) == (32, "chat.csv")
    assert not [record for record in records if record.HasField("artifact")]
    assert_private("".join(map(str, records)), tmp_path)
    written = everything_written(run)
    assert "validation/macro_f1" in written
    assert not [post for post in POSTS if post.lower() in written]


def test_the_model_and_the_worst_errors_are_logged_on_request(tmp_path, train):
    train("wandb.log_model=true", "wandb.log_errors=2", "trainer.max_steps=1").ok()
    run = tmp_path / "run"
    model = next(record.artifact for record in wandb_records(run) if record.artifact.type == "model")
    assert "detector.json" in {entry.path for entry in model.manifest.contents}
    table = json.loads(next(run.glob("wandb/offline-run-*/files/media/table/validation/worst_errors*")).read_text())
    assert [row[1] in POSTS for row in table["data"]] == [True, True]
    assert [post for post in POSTS if post.lower() in everything_written(run)]


def test_a_resumed_online_training_continues_its_run_and_uploads_nothing_private(tmp_path, train, server):
    assert train("wandb.mode=online", FAULT="SIGTERM:12").status == 143
    assert "W&B failed" not in train("wandb.mode=online").ok().err
    assert_one_unbroken_run(server)
    uploaded = "\n".join(server.received)
    assert all(f"/upload/{name}" in uploaded for name in ("config.yaml", "media/table/test/chat/confusion"))
    assert_private(uploaded, tmp_path)


def test_the_documented_command_syncs_a_resumed_offline_training_as_one_run(tmp_path, train, server):
    output = f"output={tmp_path}/runs/open"
    assert train(output, FAULT="SIGTERM:12").status == 143
    train(output).ok()
    wandb_command(tmp_path, re.search("^wandb sync.*", page("multi-gpu.md"), re.MULTILINE)[0])
    assert_one_unbroken_run(server)
    assert_private("\n".join(server.received), tmp_path)


def test_wandbs_environment_variables_count_unless_the_config_has_the_setting(tmp_path, train, server):
    variables = {"MODE": "online", "PROJECT": "p", "ENTITY": "team", "NAME": "n", "TAGS": "a,b", "RUN_GROUP": "ignored"}
    environment = {f"WANDB_{name}": value for name, value in variables.items()}
    train("trainer.max_steps=1", "wandb.group=g", WANDB_DIR=str(tmp_path / "elsewhere"), **environment).ok()
    (run,) = server.runs.values()
    assert [run[key] for key in ("project", "displayName", "tags", "groupName")] == ["p", "n", ["a", "b"], "g"]
    assert [path.parent.name for path in tmp_path.glob("*/wandb")] == ["elsewhere"]

    train("trainer.max_steps=1", f"output={tmp_path}/quiet", WANDB_MODE="disabled").ok()
    assert not (tmp_path / "quiet" / "wandb").exists()


@pytest.mark.parametrize(
    ("override", "environment", "cause"),
    [
        ("wandb.mode=online", {"NETRC": os.devnull}, "wandb login"),
        (f"wandb.tags=[{'x' * 65}]", {}, "64 characters"),
        ("wandb.project=a/b", {}, "Invalid project name"),
        ("seed=0", {"WANDB_MODE": "sideways"}, "mode: Input should be"),
    ],
    ids=["no key", "tag", "project", "mode"],
)
def test_what_wandb_refuses_stops_the_job_before_any_work(tmp_path, train, override, environment, cause):
    assert cause in train(override, **environment).error()
    assert not (tmp_path / "run").exists()


def test_a_server_that_cannot_start_the_run_is_one_line(train, server):
    server.broken = {"model"}
    assert "Cannot start W&B" in train("wandb.mode=online").error()


def test_a_bad_reply_at_the_end_loses_only_the_upload_of_the_model(tmp_path, train, server):
    server.broken = {"project"}
    result = train("wandb.mode=online", "wandb.log_model=true", "trainer.max_steps=1").ok()
    assert "W&B failed" in result.err
    assert "Traceback" not in result.err
    (history,) = server.history.values()
    assert history[-1]["test/macro_f1"] == metrics(tmp_path / "run")["mean_test_macro_f1"]


def kill_the_clients_helper_process():
    """Kill it as soon as the run has started. A forked test process does not run its exit handlers unless told to."""
    start_run = wandb.init

    def start_and_kill(**options):
        run = start_run(**options)
        os.kill(int(subprocess.check_output(["pgrep", "-P", str(os.getpid()), "wandb-core"])), signal.SIGKILL)
        return run

    wandb.init = start_and_kill
    multiprocessing.util.Finalize(None, atexit._run_exitfuncs, exitpriority=0)


@pytest.mark.skipif(not shutil.which("pgrep"), reason="there is no pgrep")
def test_a_client_that_dies_in_training_costs_one_warning(tmp_path, train):
    result = train(before=kill_the_clients_helper_process).ok()
    assert result.err.count("W&B failed") == 1
    assert "Traceback" not in result.err
    assert metrics(tmp_path / "run")["best"]["step"] > 0


def test_an_agent_runs_a_trial_of_the_sweep(tmp_path, encoder, server):
    """The sweep's file is the project's own. The config that it names is replaced by a tiny one."""
    (tmp_path / "experiments").mkdir()
    shutil.copy(ROOT / "experiments" / "sweep.yaml", tmp_path / "experiments")
    write_config(tmp_path, encoder, trainer={"max_epochs": 1}).rename(tmp_path / "experiments" / "open.yaml")
    advice = wandb_command(tmp_path, re.search("^wandb sweep [^#\n]*", page("multi-gpu.md"), re.MULTILINE)[0])
    drawn = {key: space.get("values", [3e-05])[0] for key, space in server.sweep["parameters"].items()}
    server.trials = {"first": drawn}
    log = wandb_command(tmp_path, re.search("wandb agent .*", advice)[0] + " --count 1")

    assert server.runs.keys() == {"first"}, log
    assert [server.runs["first"][key] for key in ("project", "sweep", "exitcode")] == ["mtlhate", "tuning", 0]
    trial = tmp_path / "runs" / "sweep" / "first"
    assert server.history["first"][-1][server.sweep["metric"]["name"]] == metrics(trial)["best"]["macro_f1"]
    training = yaml.safe_load((trial / "config.yaml").read_text())["training"]
    assert {key: training[key.removeprefix("training.")] for key in drawn} == drawn

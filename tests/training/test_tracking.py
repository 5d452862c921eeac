import json
import os

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from tests.support import CHAT, FAULTY, FORUM, ROOT, Process, cli, metrics, wandb_history, wandb_records, write_config

POSTS = [*FORUM["post"], *CHAT["message"]]


def everything_written(run):
    files = [*run.glob("wandb/**/*"), *(run.parent / "staging").rglob("*")]
    return b"".join(path.read_bytes() for path in files if path.is_file()).decode(errors="ignore").lower()


def tracked_run(tmp_path, encoder, *overrides, fault="none:0"):
    config = write_config(tmp_path, encoder, datasets=FAULTY, wandb=None)
    return Process(
        tmp_path, "train", config, *overrides, env={"FAULT": fault, "WANDB_DATA_DIR": f"{tmp_path}/staging"}
    ).wait()


def test_by_default_an_offline_run_gets_the_figures_and_no_post(tmp_path, encoder):
    tracked_run(tmp_path, encoder, "wandb.group=family", "wandb.tags=[a,b]").ok()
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
    assert (start.run_group, list(start.tags)) == ("family", ["a", "b"])
    assert json.loads({item.key: item.value_json for item in start.config.update}["training"])["batch_size"] == 32
    assert "model" not in {record.artifact.type for record in records}
    written = everything_written(run)
    assert "validation/macro_f1" in written
    assert not [post for post in POSTS if post.lower() in written]


def test_the_model_and_the_worst_errors_are_logged_on_request(tmp_path, encoder):
    tracked_run(tmp_path, encoder, "wandb.log_model=true", "wandb.log_errors=2", "trainer.max_steps=1").ok()
    run = tmp_path / "run"
    model = next(record.artifact for record in wandb_records(run) if record.artifact.type == "model")
    assert "detector.json" in {entry.path for entry in model.manifest.contents}
    table = json.loads(next(run.glob("wandb/offline-run-*/files/media/table/validation/worst_errors*")).read_text())
    assert [row[1] in POSTS for row in table["data"]] == [True, True]
    assert [post for post in POSTS if post.lower() in everything_written(run)]


def test_a_resumed_training_continues_its_run(tmp_path, encoder):
    assert tracked_run(tmp_path, encoder, fault="SIGTERM:12").status == 143
    tracked_run(tmp_path, encoder).ok()
    run = tmp_path / "run"
    assert len({record.run.run_id for record in wandb_records(run) if record.HasField("run")}) == 1
    assert [row["trainer/global_step"] for row in wandb_history(run) if "train/chat/loss" in row] == [7, 15]


def test_online_without_a_key_fails_at_once(tmp_path, encoder, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", os.devnull)
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    assert "wandb login" in cli("train", write_config(tmp_path, encoder), "wandb.mode=online").error()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("trial", "rate"), [("first", 2e-05), ("second", 0.0003)])
def test_a_sweep_trial_as_the_agent_starts_it_has_its_own_folder(tmp_path, encoder, trial, rate):
    sweep = yaml.safe_load((ROOT / "experiments" / "sweep.yaml").read_text())
    drawn = {key: {"value": space.get("values", [rate])[0]} for key, space in sweep["parameters"].items()}
    macros = create_sweep_command_args({"args": drawn})
    command = [word for part in create_sweep_command(sweep["command"]) for word in macros.get(part[2:-1], [part])]
    assert command[:3] == ["mtlhate", "train", "experiments/open.yaml"]
    arguments = ["train", write_config(tmp_path, encoder), *command[3:], f"output={tmp_path}", "wandb.mode=offline"]
    Process(tmp_path, *arguments, env={"WANDB_SWEEP_ID": "sweep", "WANDB_RUN_ID": trial}).wait().ok()
    assert yaml.safe_load((tmp_path / trial / "config.yaml").read_text())["training"]["learning_rate"] == rate
    assert sweep["metric"]["name"] in wandb_history(tmp_path / trial)[-1]
    assert {record.run.run_id for record in wandb_records(tmp_path / trial) if record.HasField("run")} == {trial}

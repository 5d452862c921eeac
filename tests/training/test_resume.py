"""Nothing is lost: an epoch here has 8 steps, and one more fetch for its validation."""

import shutil
import signal
import time

import pytest
import torch

from tests.support import DEMO, FAULTY, Process, assert_same_run, cli, write_config

SETTINGS = {
    "datasets": FAULTY,
    "model": {"dropout": 0.1, "verdicts": ["joint", "nch"]},
    "training": {"checkpoint_minutes": 0, "nch_epochs": 2},
    "trainer": {"max_epochs": 3},
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("unbroken")
    cli("train", write_config(folder, encoder, **SETTINGS)).ok()
    return folder / "run"


@pytest.fixture
def config(tmp_path, encoder):
    return write_config(tmp_path, encoder, **SETTINGS)


def struck(config, fault, *overrides):
    return Process(config.parent, "train", config, *overrides, env={"FAULT": fault}).wait()


def saved_step(config):
    return torch.load(config.parent / "run" / "last.ckpt")["global_step"]


@pytest.mark.parametrize("calls", [[1], [4, 2, 7], [8], [9], [10], [27], [28], [30]], ids=str)
def test_after_sigkill_anywhere_the_model_equals_an_unbroken_run(config, unbroken, calls):
    for call in calls:
        assert struck(config, f"SIGKILL:{call}").status == -signal.SIGKILL
    cli("train", config).ok()
    assert_same_run(config.parent / "run", unbroken)


@pytest.mark.parametrize(
    "option", ["trainer.val_check_interval=3", "trainer.limit_train_batches=5", "trainer.max_steps=13"]
)
def test_resume_is_exact_with_other_trainer_settings(config, tmp_path, option):
    for call in (4, 5):
        assert struck(config, f"SIGKILL:{call}", option).status == -signal.SIGKILL
    cli("train", config, option).ok()
    cli("train", config, option, f"output={tmp_path}/whole").ok()
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_death_while_writing_a_checkpoint_leaves_the_last_good_one(config, unbroken):
    assert struck(config, "torn:4").status == -signal.SIGXFSZ
    assert saved_step(config) == 3
    cli("train", config).ok()
    assert_same_run(config.parent / "run", unbroken)
    assert not list((config.parent / "run").glob(".unfinished*"))


def test_a_full_disk_is_a_clear_error_that_leaves_the_last_good_checkpoint(config):
    assert "last.ckpt: File too large" in struck(config, "full:4").error()
    assert saved_step(config) == 3


@pytest.mark.parametrize(("name", "call", "step"), [("SIGTERM", 3, 3), ("SIGINT", 5, 5), ("SIGTERM", 8, 8)])
def test_a_signal_saves_and_exits_non_zero(config, unbroken, name, call, step):
    result = struck(config, f"{name}:{call}", "training.checkpoint_minutes=60")
    assert result.status == 128 + signal.Signals[name]
    assert "Traceback" not in result.err
    assert saved_step(config) == step
    assert "Resuming" in cli("train", config).ok().err
    assert_same_run(config.parent / "run", unbroken)


def test_without_the_timer_each_epoch_is_saved(config):
    struck(config, "SIGKILL:13", "training.checkpoint_minutes=60")
    assert saved_step(config) == 8


def test_a_finished_run_says_so_and_changes_nothing_even_when_moved(config, unbroken):
    run = shutil.copytree(unbroken, config.parent / "run")
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    assert "is finished" in cli("train", config).ok().err
    assert {path: path.stat().st_mtime_ns for path in run.rglob("*")} == before


def test_a_changed_config_is_refused_with_the_difference(config, unbroken):
    shutil.copytree(unbroken, config.parent / "run")
    error = cli("train", config, "training.learning_rate=0.5", "trainer.max_epochs=4").error()
    assert "training.learning_rate was 0.001, is now 0.5; trainer.max_epochs was 3, is now 4" in error


def test_changed_data_is_refused_but_moved_data_is_not(config, unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path / "run")
    moved = shutil.copy(DEMO / "forum.csv", tmp_path / "forum.csv")
    cli("train", config, f"datasets.forum.path={moved}").ok()
    moved.write_text(moved.read_text().replace(",none\n", ",hate\n", 1))
    assert "data of forum.checksum was" in cli("train", config, f"datasets.forum.path={moved}").error()


def test_files_that_are_not_from_a_run_are_never_replaced(config, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "is in the way" in cli("train", config, f"output={tmp_path}").error()
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_two_jobs_cannot_share_a_run_folder(config, tmp_path, unbroken):
    hold = tmp_path / "hold"
    first = Process(tmp_path, "train", config, env={"FAULT": "hold:2", "HOLD": str(hold)})
    while not hold.exists() and first.process.is_alive():
        time.sleep(0.05)
    second = cli("train", config)
    hold.unlink()
    assert "Another job is using" in second.error()
    first.wait().ok()
    assert_same_run(tmp_path / "run", unbroken)


def test_a_damaged_checkpoint_is_a_clear_error(config):
    struck(config, "SIGKILL:3")
    checkpoint = config.parent / "run" / "last.ckpt"
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert "is damaged" in cli("train", config).error()


def test_a_non_finite_loss_stops_the_run_and_is_never_saved(config):
    result = cli("train", config, "training.learning_rate=1e30", "training.checkpoint_minutes=60")
    assert "training.learning_rate" in result.error()
    assert not {"model", "last.ckpt"} & {path.name for path in (config.parent / "run").iterdir()}
    cli("train", config).ok()  # nothing was saved, so the mended config may use the folder


def test_running_out_of_memory_names_the_setting_and_lowering_it_resumes(config):
    assert "Lower training.tokens_per_pass" in struck(config, "memory:3").error()
    assert "Resuming" in cli("train", config, "training.tokens_per_pass=100").ok().err


def test_a_signal_is_heard_with_a_validation_after_every_step(config):
    assert struck(config, "SIGTERM:3", "trainer.val_check_interval=1").status == 143
    assert saved_step(config) == 2


def test_editing_the_runs_own_config_is_also_a_change(config):
    struck(config, "SIGKILL:3")
    own = config.parent / "run" / "config.yaml"
    own.write_text(own.read_text().replace("batch_size: 32", "batch_size: 8"))
    assert "training.batch_size was 32, is now 8" in cli("train", own).error()

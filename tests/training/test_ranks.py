"""Real gloo processes end where one process does."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    FAULTY,
    FORUM,
    ROOT,
    assert_same_run,
    cli,
    free_port,
    metrics,
    on_ranks,
    wandb_history,
    write_config,
)

TOLERANCE = 1e-5
SETTINGS = {"datasets": FAULTY, "model": {"verdicts": ["joint", "mv", "nch"]}, "training": {"nch_epochs": 2}}
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def alone(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("alone")
    cli("train", write_config(folder, encoder, **SETTINGS)).ok()
    return folder / "run"


@pytest.fixture
def config(tmp_path, encoder):
    return write_config(tmp_path, encoder, **SETTINGS)


def launch(*command, env=None):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | (env or {})
    return subprocess.Popen(
        list(map(str, command)), env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def finished(process, status=0):
    output = process.communicate(timeout=300)[0]  # returns only when every rank has closed its output
    assert (process.returncode == status) if status is not None else process.returncode, output
    return output


@pytest.mark.parametrize(
    ("ranks", "overrides"),
    [
        (2, []),
        (3, []),
        (2, ["training.tokens_per_pass=70"]),
        (2, ["training.batch_size=8", "trainer.accumulate_grad_batches=4"]),
    ],
)
def test_ranks_end_with_the_weights_and_metrics_of_one(config, alone, ranks, overrides):
    results = [result.ok() for result in on_ranks(ranks, config, *overrides)]
    assert_same_run(config.parent / "run", alone, TOLERANCE)
    assert [bool(result.out) for result in results] == [True] + [False] * (ranks - 1)


def test_more_ranks_than_rows_in_a_step_or_in_validation(tmp_path, encoder):
    FORUM.groupby("label").head(5).to_csv(tmp_path / "few.csv", index=False)
    few = {"few": {"path": str(tmp_path / "few.csv"), "text": "post", "problematic": ["hate"]}}
    config = write_config(tmp_path, encoder, **SETTINGS | {"datasets": few, "training": {"batch_size": 2}})
    assert "2 validation" in cli("train", config, f"output={tmp_path}/alone").ok().err
    for result in on_ranks(3, config):
        result.ok()
    assert_same_run(tmp_path / "run", tmp_path / "alone", TOLERANCE)


def test_a_signal_to_one_rank_stops_all_and_the_run_resumes_on_another_number(config, alone):
    assert [result.status for result in on_ranks(2, config, env={"FAULT": "SIGTERM:3:1"})] == [143, 143]
    killed = on_ranks(3, config, "training.checkpoint_minutes=0", env={"FAULT": "SIGKILL:9:2"})
    assert killed[2].status == -signal.SIGKILL
    assert all("Lost contact with another rank" in result.error() for result in killed[:2])
    cli("train", config).ok()
    assert_same_run(config.parent / "run", alone, TOLERANCE)


def test_lightning_launches_a_scripts_ranks_inside_one_slurm_task_and_each_gets_the_metrics(config, alone):
    run, script = config.parent / "run", config.parent / "script.py"
    script.write_text(
        "import os, mtlhate\n"
        f"metrics = mtlhate.train('{config}', 'trainer.devices=2', 'wandb.mode=offline')\n"
        f"found = metrics['mean_test_macro_f1'], metrics['hardware']['ranks'], os.path.isdir('{run}/model')\n"
        "print('got %s %s %s' % found)\n"
    )
    one_task = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_JOB_NAME": "mine"}
    output = finished(launch(sys.executable, script, env=one_task))
    assert output.count(f"got {metrics(run)['mean_test_macro_f1']} 2 True") == 2
    assert_same_run(run, alone, TOLERANCE)
    assert len(list(run.glob("wandb/offline-run-*"))) == 1
    assert any("rank1/tokens" in row for row in wandb_history(run))


def test_parallel_heads_gives_each_rank_its_own_datasets_and_equal_tokens(config):
    for result in on_ranks(2, config, "wandb.mode=offline", "training.join_rate=0", "training.disguise_rate=0"):
        result.ok()
    row = next(row for row in wandb_history(config.parent / "run") if "rank1/tokens" in row)
    assert row["rank0/tokens"] == pytest.approx(row["rank1/tokens"], rel=0.05)
    assert row["rank0/forum/posts"] > 10 * row["rank1/forum/posts"]
    assert row["rank1/chat/posts"] > 10 * row["rank0/chat/posts"]
    assert row["rank1/posts_per_second"] > 0


def test_when_a_launched_rank_fails_the_job_ends_non_zero(config):
    output = finished(launch("mtlhate", "train", config, "trainer.devices=2", env={"FAULT": "crash:3:1"}), status=None)
    assert "ZeroDivisionError" in output
    assert not (config.parent / "run" / "model").exists()


def test_torchrun_over_two_nodes(config, alone):
    meeting = ["--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    agents = [launch("torchrun", *meeting, f"--node-rank={node}", "-m", "mtlhate", "train", config) for node in (0, 1)]
    outputs = [finished(agent) for agent in agents]
    assert ["Test macro-F1" in output for output in outputs] == [True, False]
    assert ["Read 150 rows" in output for output in outputs] == [True, False]
    assert not [word for word in ("leaked", "FutureWarning") if word in "".join(outputs)]  # from the libraries
    assert_same_run(config.parent / "run", alone, TOLERANCE)


def test_the_slurm_script_saves_on_its_signal_requeues_and_resumes(config, alone, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    shutil.copy(ROOT / "tests" / "training" / "srun", tools)
    (tools / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/scontrol.log\n')
    (tools / "scontrol").chmod(0o755)
    job = {"SLURM_JOB_ID": "77", "SLURM_JOB_NAME": "mtlhate", "SLURM_NTASKS": "2", "SLURM_CPUS_PER_TASK": "8"}
    job |= {"ENVIRONMENT": "BATCH"}
    job |= {"SLURM_NNODES": "1", "SLURM_NODELIST": "localhost", "PATH": f"{tools}:{BIN}:{os.environ['PATH']}"}
    command = ["bash", ROOT / "experiments" / "train.sbatch", config]

    output = finished(launch(*command, env=job | {"FAULT": "SIGUSR1:4", "MASTER_PORT": str(free_port())}), status=138)
    assert "saved at step 4" in output
    assert "--cpus-per-task=8" in output
    assert "Resuming" in finished(launch(*command, env=job | {"MASTER_PORT": str(free_port())}))
    assert (tmp_path / "scontrol.log").read_text() == "requeue 77\n"
    assert_same_run(config.parent / "run", alone, TOLERANCE)

"""The number of ranks: by default, and inside a SLURM allocation. And the end of a job in which one rank fails."""

import atexit
import os
import time

import pytest
import torch
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy

from mtlhate import MtlhateError, MultiTaskModule
from mtlhate.config import Config
from mtlhate.model.folder import Model
from mtlhate.training.callbacks import watch
from mtlhate.training.launch import Work, plan_launch
from mtlhate.training.run_folder import RunFolder
from mtlhate.training.trainer import build_trainer
from tests.pretend_gpu import pretend_gpu
from tests.support import Process, cli, free_port, metrics, write_config

SMALL, LARGE = Work(2048, 768, 5000), Work(40_000, 768, 5000)
SRUN = {"SLURM_JOB_NAME": "mine", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0", "SLURM_STEP_ID": "0"}
BATCH = {"SLURM_JOB_NAME": "mine", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "ENVIRONMENT": "BATCH"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "mine", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}


@pytest.fixture
def trainer_for(monkeypatch):
    """Builds the Trainer as a run would on a node with that many GPUs."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr("pytorch_lightning.utilities.rank_zero_only.rank", 0)

    def build(gpus, given=None, work=SMALL, environment=None, alone=False):
        os.environ.update(environment or {})
        with pretend_gpu(count=gpus):
            launch = plan_launch(given or {}, gpus, work, alone)
            return build_trainer(Config(trainer=given or {}), [], 10, torch.device("cuda"), launch), launch

    return build


@pytest.mark.parametrize(
    ("given", "work", "ranks", "reason"),
    [
        ({}, SMALL, 1, "needs 16,384 to gain; trainer.devices=4 takes all"),
        ({}, LARGE, 2, "a step has 40,000 tokens"),
        ({}, Work(10**6, 768, 5000), 4, "a step has 1,000,000 tokens"),
        ({}, Work(40_000, 384, 5000), 1, "needs 65,536"),
        ({}, Work(4000, 4096, 5000), 1, "needs 16,384"),
        ({}, Work(10**6, 768, 100), 1, "100 steps are too few"),
        ({"devices": 3}, SMALL, 3, "as the config asks"),
        ({"strategy": "ddp"}, SMALL, 4, "as the config asks"),
    ],
)
def test_four_gpus_are_used_as_far_as_each_gets_enough_work_or_as_asked(trainer_for, given, work, ranks, reason):
    trainer, launch = trainer_for(4, given, work)
    assert trainer.world_size == ranks
    assert reason in launch.reason


@pytest.mark.parametrize(
    ("environment", "gpus", "given", "ranks", "slurm_starts_them"),
    [
        (SRUN | {"SLURM_NTASKS": "1"}, 2, {"devices": 2}, 2, False),
        (SRUN | {"SLURM_NTASKS": "8"}, 8, {}, 8, True),
        (SRUN | {"SLURM_NTASKS": "8", "SLURM_NNODES": "2", "SLURM_TASKS_PER_NODE": "4(x2)"}, 4, {}, 8, True),
        (SRUN | {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "4"}, 4, {"devices": 2}, 2, True),
        (SRUN | {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "interactive"}, 4, {}, 4, True),
        (SRUN | {"SLURM_NTASKS": "4", "SLURM_PTY_PORT": "1"}, 4, {}, 4, False),
        (BATCH | {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "4"}, 4, {}, 4, False),
        (BATCH | {"SLURM_NTASKS": "8"}, 1, {}, 1, False),
        (BATCH | {"SLURM_NNODES": "1"}, 4, {"devices": 4}, 4, False),
    ],
)
def test_a_slurm_allocation_is_used_whole(trainer_for, environment, gpus, given, ranks, slurm_starts_them):
    trainer, _ = trainer_for(gpus, given, environment=environment)
    assert trainer.world_size == ranks
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    assert isinstance(cluster, SLURMEnvironment) == slurm_starts_them
    if cluster:
        cluster.validate_settings(trainer.num_devices, trainer.num_nodes)


@pytest.mark.parametrize(
    ("environment", "gpus", "given", "remedy"),
    [
        (SRUN | {"SLURM_NTASKS": "4"}, 4, {"devices": 2}, "make the numbers agree"),
        (SRUN | {"SLURM_NTASKS": "4"}, 4, {"num_nodes": 2}, "make the numbers agree"),
        (SRUN | {"SLURM_NTASKS": "2", "SLURM_NNODES": "2"}, 4, {"devices": 4}, "make the numbers agree"),
        (SRUN | {"SLURM_NTASKS": "4"}, 1, {}, "--gpus-per-node=4"),
        (SRUN | {"SLURM_NTASKS": "2"}, 4, {}, "--ntasks-per-node=4"),
        (SRUN | {"SLURM_NTASKS": "4", "SLURM_NNODES": "2", "SLURM_TASKS_PER_NODE": "3,1"}, 4, {}, "unevenly"),
        (BATCH | {"SLURM_NTASKS": "8", "SLURM_NNODES": "2"}, 4, {}, "Start it with srun"),
        (SRUN | {"SLURM_NTASKS": "1"}, 4, {"num_nodes": 2}, "Start it with srun"),
        (BATCH | {"SLURM_NNODES": "2"}, 4, {}, "Start it with srun"),
        (BATCH | {"SLURM_NNODES": "2"}, 4, {"num_nodes": 2}, "Start it with srun"),
        (TORCHRUN, 4, {"devices": 1}, "torchrun --nnodes=2 --nproc-per-node=2, .* make the numbers agree"),
        (TORCHRUN, 4, {"devices": 4, "num_nodes": 1}, "make the numbers agree"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused_with_the_remedy(trainer_for, environment, gpus, given, remedy):
    with pytest.raises(MtlhateError, match=remedy):
        trainer_for(gpus, given, environment=environment)


def test_a_scripts_later_run_keeps_the_ranks_that_an_earlier_one_started(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    for work in (SMALL, Work(10**6, 768, 5000)):
        assert plan_launch({}, 4, work).options == {"devices": 2}


def test_the_slurm_tasks_of_an_experiment_train_apart(trainer_for):
    trainer, _ = trainer_for(1, environment=SRUN | {"SLURM_NTASKS": "4", "SLURM_PROCID": "3"}, alone=True)
    assert (trainer.world_size, trainer.is_global_zero) == (1, True)


def test_a_run_logs_and_records_its_hardware(tmp_path, encoder):
    log = cli("train", write_config(tmp_path, encoder), "trainer.max_steps=1").ok().err
    assert "Device: CPU. Number format: 32-true. Ranks: 1 (a CPU takes one by default)." in log
    assert "Fast paths: no padding." in log
    recorded = {"device": "CPU", "precision": "32-true", "ranks": 1, "fast_paths": ["no padding"]}
    assert metrics(tmp_path / "run")["hardware"].items() >= recorded.items()


def on_two_ranks(config, before):
    """As two tasks of srun, which by default lets one task go on when another has failed."""
    shared = SRUN | {"SLURM_NTASKS": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    tasks = [shared | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    processes = [
        Process(config.parent, "train", config, "trainer.max_steps=2", env=env, before=before) for env in tasks
    ]
    return [process.wait() for process in processes]


def wait_as_nccl_does(*_):
    time.sleep(1800)


def fail(*_):
    raise MtlhateError("The planted fault.")


def die(*_):
    os._exit(9)


class SecondRank:
    """Makes the second rank's first step do something, while the first rank waits for it as it would under NCCL."""

    def __init__(self, step, tidying_hangs=False):
        self.step, self.tidying_hangs = step, tidying_hangs

    def __call__(self):
        watch.GRACE_SECONDS = 1
        MultiTaskModule.training_step = self.step if os.environ["SLURM_PROCID"] == "1" else wait_as_nccl_does
        if self.tidying_hangs:
            DDPStrategy.teardown = wait_as_nccl_does


@pytest.mark.parametrize(
    ("second", "message"),
    [(SecondRank(fail), "Rank 1 failed"), (SecondRank(fail, True), "Rank 1 failed"), (SecondRank(die), "Lost contact")],
)
def test_a_rank_that_waits_for_a_failed_one_is_ended(tmp_path, encoder, second, message):
    first, failed = on_two_ranks(write_config(tmp_path, encoder), second)
    assert message in first.error()
    assert failed.status == 9 or "The planted fault." in failed.error()


def hang_on_exit():
    """A child of the test's fork server would skip the handlers that a script runs on exit."""
    from mtlhate.cli.main import main

    watch.GRACE_SECONDS, MultiTaskModule.training_step = 1, fail
    atexit._clear()
    atexit.register(wait_as_nccl_does)
    try:
        main()
    finally:
        atexit._run_exitfuncs()


def test_a_failed_rank_does_not_hang_in_shutting_down(tmp_path, encoder):
    for result in on_two_ranks(write_config(tmp_path, encoder), hang_on_exit):
        assert result.status != 0
        assert "The planted fault." in result.err


def fail_in_saving():
    Model.save = fail


def test_the_other_ranks_fail_if_the_first_cannot_save_the_model_or_lock_the_folder(tmp_path, encoder):
    config = write_config(tmp_path, encoder)
    first, second = on_two_ranks(config, fail_in_saving)
    assert "The planted fault." in first.error()
    assert "Rank 0 failed" in second.error()
    with RunFolder(tmp_path / "run").locked():
        first, second = on_two_ranks(config, None)
    assert "Another job" in first.error()
    assert "The same command resumes" in second.error()


def refuse_connections():
    def new_group(**_):
        raise RuntimeError("Gloo connectFullMesh failed: Connection refused")

    torch.distributed.new_group = new_group


def test_ranks_that_cannot_reach_each_other_name_the_interface(tmp_path, encoder):
    for result in on_two_ranks(write_config(tmp_path, encoder), refuse_connections):
        assert "GLOO_SOCKET_IFNAME" in result.error()

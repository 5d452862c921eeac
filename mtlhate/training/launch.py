"""How many ranks a run has, who starts them, and why."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment

from mtlhate.errors import ConfigError

# Several ranks have no CUDA graphs, so each must have more work than it takes to launch kernels and exchange gradients.
RANK_TOKENS, RANK_WIDTH = 16_384, 768  # in a step; with BERT-base they keep an H100 busy for 28 ms
LEAST_STEPS = 1000  # a shorter run would not earn back the starting of the ranks


@dataclass
class Work:
    """The size of a run."""

    tokens_per_step: int
    width: int  # of the encoder
    steps: float

    @property
    def tokens_per_rank(self) -> int:
        """The least share of a step that is worth a GPU. A token's cost grows with the square of the width."""
        return round(RANK_TOKENS * max(RANK_WIDTH / self.width, 1) ** 2)


@dataclass
class Launch:
    """The Trainer's arguments that set the ranks, where the config leaves them out, and the reason for them."""

    reason: str
    options: dict[str, Any] = field(default_factory=dict)
    environment: ClusterEnvironment | None = None  # by default, Lightning finds it
    command: str = ""  # that has started the ranks already

    def check(self, trainer: Trainer) -> None:
        """Refuse settings that differ from the processes that srun or torchrun has started."""
        if not self.command:
            return
        if (trainer.num_nodes, trainer.num_devices) != (self.options["num_nodes"], self.options["devices"]):
            raise ConfigError(
                f"This was started by {self.command}, but the config has trainer.num_nodes={trainer.num_nodes} "
                f"trainer.devices={trainer.num_devices}. Each process trains on one device, so make the numbers agree, "
                "or leave those two settings out."
            )


def plan_launch(given: Mapping[str, Any], gpus: int, work: Work, alone: bool = False) -> Launch:
    """Settle the ranks of a run.

    Args:
        given: The config's section `trainer`.
        gpus: How many GPUs this process sees, or 0 if it trains on the CPU.
        work: The size of the run.
        alone: Whether the run keeps to this process, also where SLURM has started others beside it.
    """
    if alone:
        return Launch("a run of an experiment takes one by default", {"devices": 1}, LightningEnvironment())
    if torch.distributed.is_torchelastic_launched():
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        nodes = int(os.environ["WORLD_SIZE"]) // devices
        options = {"strategy": "ddp", "devices": devices, "num_nodes": nodes}
        return Launch("as torchrun started", options, command=f"torchrun --nnodes={nodes} --nproc-per-node={devices}")
    if "SLURM_NTASKS" in os.environ or "SLURM_NNODES" in os.environ:  # a job that asks only for nodes lacks the first
        return _inside_slurm(given, gpus, work)
    return _on_this_machine(given, gpus, work)


def _on_this_machine(given: Mapping[str, Any], gpus: int, work: Work) -> Launch:
    if given.keys() & {"devices", "num_nodes", "strategy"}:
        return Launch("as the config asks")
    if gpus <= 1:
        return Launch("there is one GPU" if gpus else "a CPU takes one by default", {"devices": 1})
    if torch.distributed.is_initialized():  # each of them makes this call, so alone they would fight over the folder
        return Launch("an earlier run of this script started them", {"devices": torch.distributed.get_world_size()})
    if hasattr(sys, "ps1"):
        return Launch("a notebook or a prompt cannot start more", {"devices": 1})
    if work.steps < LEAST_STEPS:
        reason, ranks = f"{work.steps:,} steps are too few to gain from more", 1
    else:
        reason = f"a step has {work.tokens_per_step:,} tokens, and each GPU needs {work.tokens_per_rank:,} to gain"
        ranks = min(max(work.tokens_per_step // work.tokens_per_rank, 1), gpus)
    if ranks < gpus:
        reason += f"; trainer.devices={gpus} takes all {gpus} GPUs anyway"
    return Launch(reason, {"devices": ranks})


def _inside_slurm(given: Mapping[str, Any], gpus: int, work: Work) -> Launch:
    tasks, nodes = int(os.environ.get("SLURM_NTASKS", 1)), int(os.environ.get("SLURM_NNODES", 1))
    if tasks > 1 and _started_by_srun():
        return _as_slurm_tasks(given, gpus, tasks, nodes)
    if nodes > 1 or given.get("num_nodes", 1) != 1:
        raise ConfigError(
            "This is a single process, which cannot reach other nodes. Start it with srun, with --ntasks-per-node set "
            "to the GPUs of a node, or keep to one node with --nodes=1 and without trainer.num_nodes."
        )
    launch = _on_this_machine(given, gpus, work)
    if tasks > 1 and gpus > 1 and "devices" not in given:
        launch = Launch("SLURM has allotted several tasks and GPUs", {"devices": gpus})
    launch.environment = LightningEnvironment()  # SLURM has started no other rank, so Lightning must
    return launch


def _started_by_srun() -> bool:
    """A batch script and an interactive shell also see the number of tasks, though each runs only once."""
    is_batch_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    is_shell = "SLURM_PROCID" not in os.environ or "SLURM_PTY_PORT" in os.environ
    return not is_batch_script and not is_shell


def _as_slurm_tasks(given: Mapping[str, Any], gpus: int, tasks: int, nodes: int) -> Launch:
    per_node = tasks // nodes
    if tasks % nodes or "," in os.environ.get("SLURM_TASKS_PER_NODE", ""):  # as in "3,1"; an even spread is "2(x2)"
        raise ConfigError(f"SLURM has spread {tasks} tasks unevenly. Use --ntasks-per-node instead of --ntasks.")
    if 0 < gpus < per_node:
        raise ConfigError(
            f"srun started {per_node} tasks on this node, but each sees only {gpus} of the GPUs. Every task must see "
            f"one GPU for each task: use --gpus-per-node={per_node} and no --gpus-per-task, or start fewer tasks."
        )
    if gpus > per_node and "devices" not in given:
        raise ConfigError(
            f"This node has {gpus} GPUs, but each task trains on one, and srun started {per_node}. "
            f"Use --ntasks-per-node={gpus}, or set trainer.devices={per_node} to leave the others idle."
        )
    os.environ["SLURM_NTASKS_PER_NODE"] = str(per_node)  # Lightning needs it, and --ntasks does not set it
    options = {"strategy": "ddp", "devices": per_node, "num_nodes": nodes}
    environment = SLURMEnvironment(auto_requeue=False)  # it would save from inside the signal handler
    return Launch("one for each SLURM task", options, environment, f"srun --nodes={nodes} --ntasks-per-node={per_node}")

"""Which device does the work, and why a GPU that is there may be of no use."""

import os
import re
import shutil
import subprocess
from functools import cache

import torch

from mtlhate.console import log
from mtlhate.errors import ConfigError, first_line

INSTALLER = "https://pytorch.org/get-started/locally/"


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device, or for "auto" the GPU where there is one. A GPU that torch cannot use is reported."""
    if name == "auto":
        if problem := gpu_problem():
            log.warning("WARNING: This runs on the CPU, which is far slower than the GPU. %s", problem)
        return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")
    require_usable(str(name).partition(":")[0])
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ConfigError(f"Cannot use the device '{name}': {first_line(error)}.") from error


def require_usable(kind: str) -> None:
    """Refuse any kind of device but the CPU and CUDA, and a GPU that torch cannot use."""
    if kind not in ("cpu", "cuda"):
        named = "Apple's MPS" if kind == "mps" else f"the device '{kind}'"
        raise ConfigError(f"mtlhate does not run on {named}. Choose cpu or cuda as the device or accelerator.")
    if kind == "cuda" and (problem := gpu_problem()):
        raise ConfigError(problem)


def device_name(device: torch.device) -> str:
    """Return the name of a GPU's model, or "CPU"."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def gpu_problem() -> str | None:
    """Return why torch cannot use this machine's NVIDIA GPU, with the remedy. It is None if it can, or without one."""
    if torch.cuda.is_available():
        return _missing_kernels()
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")  # the last is SLURM's
    if is_hidden or not (installed := installed_gpu()):
        return None
    card, driver = installed
    if torch.version.cuda is None:
        return f"This torch is built without CUDA, so it cannot use the {card}. Install a CUDA build: {INSTALLER}"
    return (
        f"This torch is built for CUDA {torch.version.cuda}, and cannot use the {card} with driver {driver}. "
        f"Update the driver, or install a torch for the CUDA version that nvidia-smi shows: {INSTALLER}"
    )


@cache
def installed_gpu() -> tuple[str, str] | None:
    """Return the name and the driver's version of the first GPU that `nvidia-smi` lists."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    listed = re.match(r"(.+), ([\d.]+)", subprocess.run(query, capture_output=True, text=True, check=False).stdout)
    return (listed[1], listed[2]) if listed else None


def _missing_kernels() -> str | None:
    """Torch calls a GPU available even if it is older than all that its kernels were built for."""
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor >= min(built_for, default=0):
        return None
    return (
        f"This torch has no kernels for the {torch.cuda.get_device_name()}, of compute capability {major}.{minor}. "
        f"Install a torch that is built for CUDA 12.6, which has older GPUs: {INSTALLER}"
    )

"""Lets a process fork after it has used torch, as a web server does to start its workers."""

import ctypes
import os
from functools import cache, partial
from typing import Any

import torch

OMP_PAUSE_SOFT = 1


@cache
def release_threads_at_fork() -> None:
    """Have OpenMP end its idle threads before each fork. Both processes start new ones when they need them.

    GNU OpenMP would otherwise wait forever in the child for its parent's threads, which a fork does not copy. Where
    OpenMP is too old to end them, the child uses one thread.
    """
    if not hasattr(os, "register_at_fork"):
        return
    if _openmp_pause():
        os.register_at_fork(before=release_threads)
    else:
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def release_threads() -> None:
    """Have OpenMP end the idle threads that worked for this one, if it can."""
    if pause := _openmp_pause():
        pause(OMP_PAUSE_SOFT)


@cache
def _openmp_pause() -> Any:
    """Torch loads OpenMP for the whole process, except on Windows."""
    return getattr(ctypes.CDLL(None), "omp_pause_resource_all", None) if os.name == "posix" else None

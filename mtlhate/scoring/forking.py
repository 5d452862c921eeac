"""Lets a process fork after it has used torch, as a web server does to start its workers."""

import ctypes
import os
from functools import cache, partial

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
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):  # torch loads OpenMP for the whole process
        os.register_at_fork(before=partial(pause, OMP_PAUSE_SOFT))
    else:
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))

import os
import signal
import stat
import subprocess
import sys

import pytest

from mtlhate import Detector
from mtlhate.files import atomic

STOPPED_WHILE_WRITING = """
import pathlib, signal, sys
from mtlhate.files import atomic

signal.signal(int(sys.argv[2]), signal.SIG_DFL)
with atomic(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_a_model_folder_has_the_permissions_of_the_umask(run, tmp_path, umask):
    model = Detector.load(run).model
    earlier = os.umask(umask)
    try:
        model.save(tmp_path / "model")
    finally:
        os.umask(earlier)
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert any(path.suffix == ".safetensors" for path in modes)
    assert modes == {path: (0o777 if path.is_dir() else 0o666) & ~umask for path in modes}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_signal_leaves_no_unfinished_file(tmp_path, number):
    (tmp_path / "out.csv").write_text("earlier")
    stopped = subprocess.run([sys.executable, "-c", STOPPED_WHILE_WRITING, tmp_path / "out.csv", str(int(number))])
    assert stopped.returncode == 128 + number
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_programs_own_signal_handler_stays(tmp_path):
    received = []
    earlier = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        with atomic(tmp_path / "out.txt") as draft:
            signal.raise_signal(signal.SIGTERM)
            draft.write_text("whole")
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert (received, (tmp_path / "out.txt").read_text()) == ([signal.SIGTERM], "whole")

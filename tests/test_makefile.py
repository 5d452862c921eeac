"""The Makefile's virtual environment. Nothing is installed here."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="there is no make")


def python_of_version(path, version):
    """Write a stand-in that runs `-c CODE` as if it were that version of Python."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"\n')
    path.chmod(0o755)
    return path


def make(folder, *arguments):
    command = ["make", "-f", ROOT / "Makefile", *arguments]
    # The `make test` that runs this test would hand its own variables down through the environment.
    return subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


@pytest.mark.parametrize(("version", "made_anew"), [((3, 13), True), ((3, 14), False)])
def test_only_a_venv_of_too_old_a_python_is_made_anew(tmp_path, version, made_anew):
    python_of_version(tmp_path / ".venv" / "bin" / "python", version)
    for name in ("pyproject.toml", ".venv/torch", ".venv/installed"):
        (tmp_path / name).touch()
    planned = make(tmp_path, "--dry-run", "demo").stdout
    assert ("-m venv --clear" in planned, "pip install -q -e ." in planned) == (made_anew, made_anew)


def test_too_old_a_python_is_refused_before_it_makes_a_venv(tmp_path):
    result = make(tmp_path, ".venv/torch", f"PYTHON={python_of_version(tmp_path / 'python', (3, 13))}")
    assert "needs Python 3.14" in result.stderr
    assert result.returncode != 0
    assert not (tmp_path / ".venv").exists()

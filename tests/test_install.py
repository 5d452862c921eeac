"""The built wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from mtlhate.config import load_experiment
from tests.support import ROOT


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_data_templates_and_configs(unpacked):
    wanted = {path.relative_to(ROOT) for path in ROOT.glob("mtlhate/**/*.*") if "__pycache__" not in path.parts}
    wanted |= {"mtlhate" / path.relative_to(ROOT) for path in ROOT.glob("experiments/*.yaml") if path.stem != "sweep"}
    assert {path.relative_to(unpacked) for path in unpacked.glob("mtlhate/**/*.*")} == wanted


def test_the_wheel_finds_the_projects_configs(unpacked, tmp_path):
    command = [sys.executable, "-m", "mtlhate", "train", "experiments/open.yaml", "seed=-1"]
    environment = os.environ | {"PYTHONPATH": str(unpacked)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert f"Using {unpacked}" in result.stderr
    assert "'seed' must be" in result.stderr


def test_a_checkout_finds_them_too_but_a_users_own_file_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_experiment("experiments/transfer.yaml").experiment.protocol == "transfer"
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "transfer.yaml").write_text("datasets: [fox, gab]")
    assert list(load_experiment("experiments/transfer.yaml").datasets) == ["fox", "gab"]

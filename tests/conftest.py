import gc
import os
import tempfile

import pytest

gc.set_threshold(50_000)  # as the command line does, which makes imports faster
_home = tempfile.TemporaryDirectory()
os.environ.update(
    MTLHATE_CACHE=f"{_home.name}/tokens",
    MTLHATE_DATA=f"{_home.name}/data",
    HF_DATASETS_CACHE=f"{_home.name}/datasets",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    WANDB_DATA_DIR=f"{_home.name}/wandb",
    WANDB_CACHE_DIR=f"{_home.name}/wandb",
    WANDB_CONFIG_DIR=f"{_home.name}/wandb",
    GLOO_SOCKET_IFNAME="lo0" if os.uname().sysname == "Darwin" else "lo",
    OMP_NUM_THREADS="1",
)
pytest.register_assert_rewrite("tests.support")

import torch  # noqa: E402

from tests.support import cli, make_encoder, write_config  # noqa: E402


def pytest_collection_finish():
    gc.freeze()  # or each search for garbage would go through all the libraries' objects


def pytest_sessionfinish():
    gc.unfreeze()  # or Triton would list its objects as leaked


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def run(tmp_path_factory, encoder):
    """A finished run with every kind of verdict. Tests only read it."""
    folder = tmp_path_factory.mktemp("trained")
    model = {"verdicts": ["joint", "mean", "mv", "nch"]}
    config = write_config(folder, encoder, model=model, trainer={"max_epochs": 20}, training={"learning_rate": 3e-3})
    cli("train", config).ok()
    return folder / "run"


@pytest.fixture(autouse=True)
def one_thread():
    """UMAP can raise the count for the whole process, and runs are compared bit for bit."""
    yield
    torch.set_num_threads(1)

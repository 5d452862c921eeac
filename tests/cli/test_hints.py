"""A wrong key in a config or an override is answered with the right one."""

import inspect
import re

import pytest
from pytorch_lightning import Trainer

from mtlhate.config import hints, load_config, load_experiment
from mtlhate.errors import ConfigError
from mtlhate.training.trainer import RESERVED, check_trainer
from tests.support import cli

CONFIG = {"datasets": ["fox", "gab"]}


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("training.max_epochs", "trainer.max_epochs"),
        ("training.epochs", "trainer.max_epochs"),
        ("training.max_epoch", "trainer.max_epochs"),
        ("training.precision", "trainer.precision"),
        ("training.seed", "seed"),
        ("training.lr", "learning_rate"),
        ("training.bach_size", "batch_size"),
        ("training.loss", "datasets.NAME.loss"),
        ("trainer.lr", "training.learning_rate"),
        ("trainer.batch_size", "training.batch_size"),
        ("trainer.epochs", "max_epochs"),
        ("trainer.device", "devices"),
        ("lr", "training.learning_rate"),
        ("epochs", "trainer.max_epochs"),
        ("batch_size", "training.batch_size"),
        ("Batch-Size", "training.batch_size"),
        ("batchsize", "training.batch_size"),
        ("gpus", "trainer.devices"),
        ("device", "trainer.accelerator"),
        ("output_dir", "output"),
        ("project", "wandb.project"),
        ("train.batch_size", "training.batch_size"),
        ("optimizer.lr", "training.learning_rate"),
        ("dataset.fox", "datasets"),
        ("model", "model.encoder"),
        ("model.name", "encoder"),
        ("model.max_length", "window"),
        ("model.lora.r", "rank"),
        ("datasets.fox.text_column", "text"),
    ],
)
def test_the_right_key_is_offered(wrong, right):
    with pytest.raises(ConfigError, match=re.escape(f"Did you mean '{right}'?")):
        check_trainer(load_config(CONFIG, [f"{wrong}=1"]))


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"training.batch_size": 8}, "put 'batch_size' inside the section 'training'"),
        ({"experiment": {"seeds": [1]}}, "run by 'mtlhate experiment'"),
        ({"wandb": {"zzz": 1}}, "Choose from: mode, project"),
    ],
)
def test_other_mistakes_in_a_file(settings, hint):
    with pytest.raises(ConfigError, match=hint):
        load_config(CONFIG | settings)


def test_an_experiment_has_keys_of_its_own():
    with pytest.raises(ConfigError, match=r"Did you mean 'experiment\.seeds'"):
        load_experiment(CONFIG, ["seeds=[0,1]"])


def test_an_option_in_the_place_of_an_override():
    assert "write trainer.max_epochs=VALUE" in cli("train", "experiments/open.yaml", "--epochs", 3).error()


def test_every_key_that_is_offered_exists():
    assert set(hints.USUAL_TRAINER_KEYS) <= inspect.signature(Trainer.__init__).parameters.keys() - RESERVED
    assert hints.OTHER_NAMES.keys() <= set(hints._places(at_top=True, in_experiment=False).values())

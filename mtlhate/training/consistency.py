"""Checks that a module, its data and its Trainer belong together, so that no setting is ignored in silence."""

from typing import TYPE_CHECKING, Any

from mtlhate.config import TrainingConfig
from mtlhate.console import log
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.errors import ConfigError
from mtlhate.model.fast.devices import require_usable
from mtlhate.training.optimizer import default_learning_rate

if TYPE_CHECKING:
    from mtlhate.training.module import MultiTaskModule

PRECISIONS = {"32-true": "fp32", "bf16-mixed": "bf16", "16-mixed": "fp16"}  # by Lightning's names
READ_BY_DATA = {"batch_size", "batch_of", "most_posts", "oversample", "class_balance", "dataset_balance"}
READ_BY_DATA |= {"join_rate", "disguise_rate", "sampler"}


def check_trainer_and_data(module: "MultiTaskModule", trainer: Any, stage: str) -> None:
    """Refuse a Trainer or data with which a stage would go wrong."""
    require_usable(trainer.strategy.root_device.type)
    if trainer.precision not in PRECISIONS:
        raise ConfigError(f"The precision cannot be {trainer.precision}. Choose from: {', '.join(PRECISIONS)}.")
    if trainer.overfit_batches:
        raise ConfigError("overfit_batches does not work with several loaders. Use training.most_posts instead.")
    data = trainer.datamodule
    if isinstance(data, MultiTaskDataModule):
        require_fitting(module, data)
    elif stage == "fit" or (data is not None and stage != "predict"):
        raise ConfigError(
            "A MultiTaskModule needs the MultiTaskDataModule itself, as in trainer.fit(module, data), since that "
            "follows the Trainer's steps and ranks. For one dataset, use MultiTaskDataModule([dataset])."
        )
    if stage == "fit":
        _require_same_training(module, data)


def require_fitting(module: "MultiTaskModule", data: MultiTaskDataModule) -> None:
    """Refuse data with other tasks, categories or another tokenizer than the module's."""
    ours, theirs = ([(t.name, t.labels, t.problematic) for t in tasks] for tasks in (module.tasks, data.tasks))
    if ours != theirs:
        raise ConfigError(f"The module has the tasks {ours}, but the data has {theirs}.")
    if module.categories not in ([], data.categories):
        raise ConfigError(f"The module has the categories {module.categories}, but the data has {data.categories}.")
    if data.tokenizer != module.tokenizer:
        raise ConfigError("The module and the data tokenise differently. Give both the same 'model' settings.")


def _require_same_training(module: "MultiTaskModule", data: MultiTaskDataModule) -> None:
    """Each of the two reads its own keys of the section `training`, so a key given only to the other would be lost."""
    for key, default in vars(TrainingConfig()).items():
        reader, other = (data, module) if key in READ_BY_DATA else (module, data)
        used, given = getattr(reader.settings, key), getattr(other.settings, key)
        unset = default_learning_rate(module.encoder) if key == "learning_rate" else default
        if used == unset and given not in (default, used):
            raise ConfigError(f"'training.{key}' is read by the {type(reader).__name__}. Give it to that one too.")
    for name, dataset in data.datasets.items():
        if dataset.settings.loss and name not in module.hparams["losses"]:
            raise ConfigError(f"Dataset '{name}' names a loss. Give it to the module, as losses={{'{name}': ...}}.")
    if data.categories and not module.categories and module.model_settings.categories:
        log.warning("The module learns none of the data's categories. To learn them, pass categories=data.categories.")

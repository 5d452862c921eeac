"""All datasets as one DataModule: a loader for each, combined step by step."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import CombinedLoader
from torch.utils.data import DataLoader

from mtlhate.config import Config, ModelConfig, TrainingConfig, components, load_config
from mtlhate.config.loading import Source, as_section
from mtlhate.config.schema import default_cache_dir
from mtlhate.console import log
from mtlhate.data import registry
from mtlhate.data.augmentation import Augmenter
from mtlhate.data.batches import Collator
from mtlhate.data.category_labels import choose_categories
from mtlhate.data.copies import IDENTITY, is_among, traces
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.joint_splits import link_hierarchy
from mtlhate.data.loss_weights import post_scales, weighted_category_targets
from mtlhate.data.preparation import context_tokens, prepare
from mtlhate.data.registry import Datasets
from mtlhate.data.saved import SavedModel, split_seed
from mtlhate.data.schedule import ByDataset, Sampler, Schedule, Share, StepSampler, oversampled, share_in_turn
from mtlhate.data.split_file import SplitFile
from mtlhate.data.splits import TEST, TRAIN, VALIDATION, drop, sample_training
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError, DataError
from mtlhate.files import as_path
from mtlhate.tasks.base import Task
from mtlhate.tasks.categories import HEAD

EVALUATION_POSTS = 512  # for each rank and step


class MultiTaskDataModule(LightningDataModule):
    """Several datasets as one DataModule. A batch holds some posts of each, and an epoch is one pass over all of them.

    The rows of a step depend only on the seed and the step's number, and the module shares them among the ranks
    itself. So any number of ranks trains on the same steps, and a resumed run sees the rows of an unbroken one.

    Args:
        datasets: The datasets, as `DatasetModule` objects or names of built-in ones, or as a config's section.
        model: The config's section `model`. The data takes its tokenizer, cleaning and window from there.
        training: The config's section `training`. The data takes its batch size, sampling and balance from there.
        seed: The seed of the order of the rows, and by default of the splits.
        split_seed: A seed for the splits alone.
        split_file: A JSON file that lists the validation and test rows of some of the datasets.
        exclude: Datasets whose posts are kept out of training and validation.
        sampler: A `Sampler`, instead of the one that `training.sampler` names.
        data_dir: The folder of the datasets that are given by name.
        cache_dir: The folder in which token ids are cached.

    Example:
        >>> data = MultiTaskDataModule(["davidson", Village()], training={"batch_size": 32})
        >>> data = MultiTaskDataModule.from_config("job.yaml")
    """

    def __init__(
        self,
        datasets: Datasets,
        model: ModelConfig | Mapping[str, Any] | None = None,
        training: TrainingConfig | Mapping[str, Any] | None = None,
        seed: int = 0,
        *,
        split_seed: int | None = None,
        split_file: str | Path | None = None,
        exclude: Datasets = (),
        sampler: Sampler | None = None,
        data_dir: str | Path | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        super().__init__()
        self.model_settings = as_section(ModelConfig, model, "model")
        self.settings, self.seed = as_section(TrainingConfig, training, "training"), seed
        self.datasets = registry.by_name(datasets, data_dir)
        self.excluded = registry.by_name(exclude, data_dir)
        if not self.datasets:
            raise ConfigError("A MultiTaskDataModule needs at least one dataset.")
        sections = {"model": asdict(self.model_settings), "training": asdict(self.settings), "seed": seed}
        entries = {"datasets": _entries(self.datasets), "exclude": _entries(self.excluded)}
        data_dir = str(next(iter(self.datasets.values())).data_dir)
        self._asked_split_seed, self.split_file = split_seed, str(split_file) if split_file else None
        splitting = {"split_seed": split_seed, "split_file": self.split_file}
        self.save_hyperparameters(sections | entries | splitting | {"data_dir": data_dir}, logger=False)
        if sampler is None and self.settings.sampler:
            sampler = components.build(self.settings.sampler, Sampler, "training.sampler")
        self.sampler = sampler or Sampler()
        self.cache_dir = as_path(cache_dir or default_cache_dir())
        self.share: Share = share_in_turn  # the `ParallelHeads` callback replaces it
        self._collators: dict[str, Collator] = {}
        self._last_step: tuple[Any, ByDataset] = (None, {})

    @classmethod
    def from_config(
        cls, config: Source | Config, *overrides: str, frames: Mapping[str, pd.DataFrame] | None = None
    ) -> "MultiTaskDataModule":
        """Build the data of a config, which is a YAML file or a dict.

        Args:
            config: The same config that `mtlhate train` takes. Its section `trainer` is left to your own Trainer.
            *overrides: Settings of the form `key=value`.
            frames: A DataFrame for each dataset of the config that has no `path`.
        """
        config = load_config(config, overrides)
        return cls(
            registry.create_all(config.datasets, config.data_dir, frames),
            config.model,
            config.training,
            config.seed,
            split_seed=config.split_seed,
            split_file=config.split_file,
            exclude=registry.create_all(config.exclude, config.data_dir),
            cache_dir=config.cache_dir,
        )

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *, trust_code: bool = False, **options: Any) -> Self:  # type: ignore[override]
        """Create the data that a checkpoint trained on. One that names a class of your own needs `trust_code=True`.

        Datasets that were DataFrames must be passed again, as `datasets=[...]`.
        """
        saved = torch.load(checkpoint_path, "cpu", weights_only=True).get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        if "datasets" not in saved | options:
            raise ConfigError(f"{checkpoint_path} does not name its datasets. Use from_config with the run's config.")
        if not trust_code:
            entries = [entry for key in {"datasets", "exclude"} - options.keys() for entry in saved[key].values()]
            named = [entry[key] for entry in entries for key in ("module", "task")] + [saved["training"]["sampler"]]
            components.refuse_code([components.as_component(name, "") for name in named if name], "the checkpoint")
        return cls(**saved | options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(datasets={list(self.datasets)}, batch_size={self.settings.batch_size})"

    __str__ = __repr__  # Lightning's would build the loaders

    @property
    def tasks(self) -> list[Task]:
        """The task of each dataset. Asking for them reads the data, as labels are found there."""
        self.setup()
        return [dataset.task for dataset in self.datasets.values()]

    @property
    def categories(self) -> list[str]:
        """The shared categories for which the datasets have enough posts."""
        self.setup()
        return self._categories

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The encoder's tokenizer, or that of the model to continue from."""
        settings = self.model_settings
        return SavedModel(settings.init).tokenizer() if settings.init else Tokenizer.from_pretrained(settings)

    def split(self) -> None:
        """Read, tokenise and split the datasets. `setup` does this, and then plans the steps of training."""
        datasets, init = list(self.datasets.values()), self.model_settings.init
        saved, excluded = SavedModel(init) if init else None, list(self.excluded.values())
        self.split_seed = self._choose_split_seed(saved)
        seen = saved.seen() if saved else None
        if split_file := SplitFile(self.split_file) if self.split_file else None:
            split_file.warn_of_others(self.datasets)
        self.tokens = prepare(datasets, self.tokenizer, self.cache_dir, self.split_seed, excluded, seen, split_file)
        if self.settings.most_posts:
            for dataset in datasets:
                sample_training(dataset.posts, self.settings.most_posts, self.seed)

    def setup(self, stage: str | None = None) -> None:
        """Prepare the data for every stage. Further calls do nothing."""
        if self._collators:
            return
        if suite := next((dataset for dataset in self.datasets.values() if dataset.test_only), None):
            remedy = suite.instructions or "List it under 'exclude' instead."
            raise ConfigError(f"'{suite.name}' is a test suite, with no posts to train on. {remedy}")
        self.split()
        link_hierarchy(list(self.datasets.values()))
        self.contexts = context_tokens(list(self.datasets.values()), self.tokenizer, self.cache_dir)
        lengths = {name: self.tokens[name].lengths for name in self.datasets}
        lengths |= {name: lengths[name] + context.lengths for name, context in self.contexts.items()}
        self.lengths = {name: self.tokenizer.window_lengths(own) for name, own in lengths.items()}
        self._training_rows = self._rows(TRAIN)
        for name, dataset in self.datasets.items():
            dataset.task.fit(dataset.targets[self._training_rows[name]])
            self._training_rows[name] = np.tile(self._training_rows[name], dataset.settings.repeat)
        if self.settings.oversample:
            rng = np.random.default_rng(self.seed)
            for name, rows in self._training_rows.items():
                self._training_rows[name] = oversampled(rows, self.datasets[name].posts["label"].to_numpy(), rng)
        first_epoch = self._rows_of_epoch(0)
        self._plan(first_epoch)
        self._plan_categories(first_epoch)
        self.augmenters = {
            name: Augmenter(collator, self.settings.disguise_rate, self.settings.join_rate, (self.seed, index))
            for index, (name, collator) in enumerate(self._collators.items())
        }

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Augment a training batch."""
        if self.trainer and self.trainer.training and (self.settings.disguise_rate or self.settings.join_rate):
            for name, examples in batch.items():
                self.augmenters[name](examples, self.trainer.current_epoch)
        return batch

    def train_dataloader(self) -> CombinedLoader:
        for name, sampler in self._samplers(self.schedule, self._training_steps).items():
            self.datasets[name].samplers[TRAIN] = sampler
        return _combined({name: dataset.train_dataloader() for name, dataset in self.datasets.items()})

    def val_dataloader(self) -> CombinedLoader:
        for name, sampler in self._every_row_once(VALIDATION).items():
            self.datasets[name].samplers[VALIDATION] = sampler
        return _combined({name: dataset.val_dataloader() for name, dataset in self.datasets.items()})

    def test_dataloader(self) -> CombinedLoader:
        for name, sampler in self._every_row_once(TEST).items():
            self.datasets[name].samplers[TEST] = sampler
        return _combined({name: dataset.test_dataloader() for name, dataset in self.datasets.items()})

    def predict_dataloader(self) -> DataLoader[str]:
        """Return the texts of the test splits, one dataset after another."""
        texts = [text for name, rows in self._rows(TEST).items() for text in self.datasets[name].texts(rows)]
        return DataLoader(texts, batch_size=EVALUATION_POSTS)  # type: ignore[arg-type]

    def every_row(self, split: int) -> CombinedLoader:
        """Return a loader that gives each row of a split once across the ranks, in as many steps on every rank."""
        samplers = self._every_row_once(split)
        return _combined({name: dataset.dataloader(samplers[name]) for name, dataset in self.datasets.items()})

    def seen(self) -> np.ndarray:
        """Return the hashes by which a model remembers the training and validation posts."""
        used = [d.posts[IDENTITY].iloc[d.rows(split)] for d in self.datasets.values() for split in (TRAIN, VALIDATION)]
        return traces(pd.concat(used))

    def leave_out_of_test(self, seen: np.ndarray) -> None:
        """Drop the test posts that a model has seen, as when it trained on other data or on another split."""
        for name, dataset in self.datasets.items():
            posts, before = dataset.posts, len(dataset.rows(TEST))
            drop(posts, is_among(posts, seen) & (posts["split"] == TEST), "seen in training")
            if not (left := len(dataset.rows(TEST))):
                raise DataError(
                    f"The module has trained on every test post of '{name}'. Use the data that it trained with."
                )
            if left < before:
                log.warning("%s: the module has trained on %d test posts, which are left out.", name, before - left)

    def sample(self, split: int, size: int) -> list[np.ndarray]:
        """Return the first windows of up to `size` posts, taken evenly from a split."""
        rows = self._rows(split)
        names = np.repeat(np.array(list(rows), object), [len(own) for own in rows.values()])
        chosen = np.linspace(0, len(names) - 1, min(size, len(names))).round().astype(int)
        posts = zip(names[chosen], np.concatenate(list(rows.values()))[chosen].tolist(), strict=True)
        return [self.tokenizer.first_window(self.tokens[name][row]) for name, row in posts]

    def _choose_split_seed(self, saved: SavedModel | None) -> int:
        """Another seed than the initial model's would fill the test splits with posts that it has seen."""
        asked = self._asked_split_seed
        if not saved:
            return self.seed if asked is None else asked
        earlier = split_seed(saved.manifest["training"])
        if asked not in (None, earlier):
            raise ConfigError(f"The initial model has seen the test posts of other splits. Set split_seed={earlier}.")
        return earlier

    def _rows(self, split: int) -> ByDataset:
        return {name: dataset.rows(split) for name, dataset in self.datasets.items()}

    def _rows_of_epoch(self, epoch: int) -> ByDataset:
        targets = {name: dataset.targets for name, dataset in self.datasets.items()}
        chosen = self.sampler(dict(self._training_rows), targets, epoch, np.random.default_rng([self.seed, epoch]))
        for name, allowed in self._training_rows.items():
            if name not in chosen or not np.isin(chosen[name], allowed).all():
                raise ConfigError(f"The sampler must choose rows of '{name}', and only among its training rows.")
        return {name: np.asarray(chosen[name], np.int64) for name in self.datasets}

    def _plan(self, epoch: ByDataset) -> None:
        """Settle the number of steps and the weights in the loss, from the rows of the first epoch."""
        sizes = {name: max(len(rows), 1) for name, rows in epoch.items()}
        posts = max(sizes.values()) if self.settings.batch_of == "largest" else sum(sizes.values())
        self.schedule = Schedule(self._rows_of_epoch, math.ceil(posts / self.settings.batch_size))
        self.posts_per_step = sum(sizes.values()) / self.schedule.steps
        weights = {name: dataset.settings.weight for name, dataset in self.datasets.items()}
        scales = post_scales(sizes, weights, self.schedule.steps, self.settings.dataset_balance)
        for name, dataset in self.datasets.items():
            collator = Collator(dataset, self.tokenizer, self.tokens[name], scales[name], self.contexts.get(name))
            collator.weigh(epoch[name], self.settings.class_balance)
            self._collators[name] = dataset.collate = collator

    def _plan_categories(self, epoch: ByDataset) -> None:
        """Choose the categories, and give every row its targets for their shared head."""
        tables = {name: dataset.category_targets() for name, dataset in self.datasets.items()}
        training, validation = (
            [tables[n].iloc[rows] for n, rows in self._rows(s).items()] for s in (TRAIN, VALIDATION)
        )
        self._categories = choose_categories(training, validation) if self.model_settings.categories else []
        if self._categories:
            targets = weighted_category_targets(tables, self._categories, epoch, self.settings.class_balance)
            for name, collator in self._collators.items():
                collator.shared[HEAD] = targets[name]

    def _training_steps(self) -> Iterator[int]:
        """Number the steps from where the Trainer stands. Lightning stops the count at the end of each epoch."""
        first = self.trainer.global_step if self.trainer else 0
        accumulated = self.trainer.accumulate_grad_batches if self.trainer else 1
        steps = self.schedule.steps
        updates_per_epoch = math.ceil(steps / accumulated)
        epoch, update = divmod(first, updates_per_epoch)
        start = epoch * steps + update * accumulated
        return count(start) if self.trainer else iter(range(steps))

    def _every_row_once(self, split: int) -> dict[str, StepSampler]:
        rows, ranks = self._rows(split), self.trainer.world_size if self.trainer else 1
        steps = math.ceil(sum(map(len, rows.values())) / (EVALUATION_POSTS * ranks))
        return self._samplers(Schedule(partial(_in_any_epoch, rows), steps), range(steps).__iter__)

    def _samplers(self, schedule: Schedule, steps: Any) -> dict[str, StepSampler]:
        rows_of_step = partial(self._own_rows, schedule)
        return {name: StepSampler(name, rows_of_step, steps, schedule.steps) for name in self.datasets}

    def _own_rows(self, schedule: Schedule, step: int) -> ByDataset:
        """This rank's rows in a step. Every dataset's loader asks for the same step, so the answer is kept."""
        if self._last_step[0] != (schedule, step):
            rows = schedule[step]
            if self.trainer and self.trainer.world_size > 1:
                rows = self.share(rows, self.lengths, self.trainer.global_rank, self.trainer.world_size)
            self._last_step = ((schedule, step), rows)
        return self._last_step[1]


def _entries(datasets: Mapping[str, DatasetModule]) -> dict[str, Any]:
    return {name: asdict(dataset.settings_to_store()) for name, dataset in datasets.items()}


def _in_any_epoch(rows: ByDataset, epoch: int) -> ByDataset:
    return rows


def _combined(loaders: dict[str, DataLoader[Any]]) -> CombinedLoader:
    return CombinedLoader(loaders, "min_size")  # all have one length, so none is cut

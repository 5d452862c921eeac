"""Every setting, with its type and the default recipe's value. docs/configuration.md explains each."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

VERDICTS = ("joint", "mean", "mv", "nch")


def default_data_dir() -> Path:
    """Return the folder in which built-in corpora lie, unless a config names another."""
    return Path(os.environ.get("MTLHATE_DATA") or user_cache_path("mtlhate") / "data")


def default_cache_dir() -> Path:
    """Return the folder in which token ids are cached, unless a config names another."""
    return Path(os.environ.get("MTLHATE_CACHE") or user_cache_path("mtlhate") / "tokens")


def one_of(default: str, *others: str) -> Any:
    """Declare a setting with a fixed set of values."""
    return field(default=default, metadata={"choices": (default, *others)})


def between(low: float, high: float = float("inf"), *, default: float | None) -> Any:
    """Declare a number with limits."""
    return field(default=default, metadata={"range": (low, high)})


def component() -> Any:
    """Declare a setting that names a class; see `components`."""
    return field(default=None, metadata={"component": True})


@dataclass
class DatasetConfig:
    """One dataset's entry in a config. docs/datasets.md explains each setting."""

    path: Any = None  # a file or glob, or one for each split
    huggingface: str | None = None
    subset: str | None = None
    revision: str | None = None
    module: str | None = None
    text: str | None = None
    label: Any = None  # a column, or a list of them
    problematic: list[str] | None = None
    labels: dict[str, str | None] | None = None
    split: str | None = None
    group: str | None = None
    weight: float = between(0, default=1.0)
    repeat: int = between(1, 100, default=1)
    encoding: str = "utf-8"
    quoted: bool | None = None
    header: bool = True
    sheet: str | None = None
    parent: str | None = None
    parent_labels: list[str] | None = None
    least_confidence: float | None = between(0, 1, default=None)
    most_deviation: float | None = between(0, default=None)
    task: Any = component()
    votes: list[str] | None = None
    auxiliary: bool = False
    head: Any = component()
    loss: Any = component()
    categories: Any = None
    target: str | None = None
    context: str | None = None


@dataclass
class LoraConfig:
    """The setting `model.lora`: low-rank adapters, which train in place of the encoder's own weights."""

    rank: int = between(1, 4096, default=16)
    alpha: int = between(1, default=32)
    dropout: float = between(0, 0.9, default=0.0)
    targets: list[str] = field(default_factory=list)


@dataclass
class ModelConfig:
    """The section `model`: the encoder, the text that it reads, and the heads."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    cleaning: str = one_of("robust", "light", "paper")
    window: int = between(8, default=64)
    by_sentence: bool = True
    pooling: str = one_of("mean", "first", "pooler")
    dropout: float | None = between(0, 0.9, default=0.0)
    head_layers: int = between(1, default=1)
    head_width: int = between(1, default=512)
    verdicts: list[str] = field(default_factory=lambda: ["joint", "mean", "mv"], metadata={"choices": VERDICTS})
    categories: bool = True
    policy: list[str] | None = None
    init: str | None = None
    trust_code: bool = False
    lora: LoraConfig | None = None

    @property
    def encoder_path(self) -> str:
        """The encoder's hub id or folder, with any `~` spelled out."""
        return os.path.expanduser(self.encoder)  # noqa: PTH111 (a hub id is no path)


@dataclass
class TrainingConfig:
    """The section `training`: the batches, the loss and the optimiser."""

    batch_size: int = between(1, default=64)
    batch_of: str = one_of("all", "largest")
    most_posts: int | None = between(1, default=None)
    tokens_per_pass: int | None = between(1, default=None)
    learning_rate: float | None = between(0, default=None)
    head_learning_rate: float | None = between(0, default=1e-3)
    schedule: str = one_of("linear", "constant")
    weight_decay: float = between(0, default=0.01)
    freeze_embeddings: bool = True
    freeze_layers: int = between(0, default=0)
    gradient_checkpointing: bool = False
    backward_share: float = between(0.05, 1, default=1.0)
    oversample: bool = False
    class_balance: float = between(0, 1, default=0.5)
    dataset_balance: float = between(0, 1, default=0.5)
    tune_threshold: bool = True
    threshold_slack: float = between(0, 0.2, default=0.0)
    select_on: list[str] = field(default_factory=list)
    nch_epochs: int = between(1, default=10)
    checkpoint_minutes: float = between(0, default=10.0)
    accelerate: str = one_of("auto", "always", "never")
    tune_scoring: bool = True
    long_posts: str = one_of("worst", "first")
    join_rate: float = between(0, 1, default=0.15)
    disguise_rate: float = between(0, 1, default=0.1)
    weighting: Any = component()
    sampler: Any = component()


@dataclass
class WandbConfig:
    """The section `wandb`: what Weights & Biases gets. W&B's environment variables fill in what is not set."""

    mode: str | None = field(default=None, metadata={"choices": ("offline", "online", "disabled")})
    project: str | None = None
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    log_model: bool = False
    log_errors: int = between(0, default=0)


@dataclass
class Config:
    """The settings of one training."""

    output: str = "runs/default"
    seed: int = between(0, 2**32 - 1, default=0)
    split_seed: int | None = between(0, 2**32 - 1, default=None)
    split_file: str | None = None
    recipe: str = one_of("default", "plain", "paper")
    data_dir: str = field(default_factory=lambda: str(default_data_dir()))
    cache_dir: str = field(default_factory=lambda: str(default_cache_dir()))
    model: ModelConfig = field(default_factory=ModelConfig)
    datasets: dict[str, DatasetConfig] = field(default_factory=dict)
    exclude: dict[str, DatasetConfig] = field(default_factory=dict)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    trainer: dict[str, Any] = field(default_factory=dict)
    wandb: WandbConfig = field(default_factory=WandbConfig)

    @property
    def device(self) -> str:
        """The device for the work around a training, such as scoring."""
        return "cpu" if self.trainer.get("accelerator") == "cpu" else "auto"

    @property
    def posts_per_step(self) -> int:
        """The number of posts behind one update of the weights, over all ranks."""
        return self.training.batch_size * (self.trainer.get("accumulate_grad_batches") or 1)


@dataclass
class ComparedModel:
    """One row of the protocol `compare`: a model, and the datasets that it trains and is tested on."""

    model: str = ""
    train: list[str] = field(default_factory=list)
    test: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    precision: str = "auto"


@dataclass
class ProtocolConfig:
    """The section `experiment`: which runs to make."""

    protocol: str = one_of("leave_one_out", "transfer", "targeted", "scaling", "compare", "ablation", "contribution")
    seeds: list[int] = field(default_factory=lambda: [0])
    targets: list[str] = field(default_factory=list)
    select_on_target: bool = True
    beside_left_out: bool = True
    runs: str = "runs/shared"
    models: dict[str, ComparedModel] = field(default_factory=dict)
    variants: dict[str, Any] = field(default_factory=dict)  # once loaded, a list of overrides for each
    added_to: str = one_of("rest", "target")
    left_out_together: list[list[str]] = field(default_factory=list)
    last_stage: list[str] = field(default_factory=list)


@dataclass
class ExperimentConfig(Config):
    """The settings of an experiment: those of its trainings, and its protocol."""

    training: TrainingConfig = field(default_factory=lambda: TrainingConfig(tune_scoring=False))  # it tests in fp32
    experiment: ProtocolConfig = field(default_factory=ProtocolConfig)


RECIPES: dict[str, dict[str, Any]] = {
    "default": {"trainer": {"gradient_clip_val": 1.0}},
    "plain": {
        "model": {"cleaning": "light", "window": 512, "by_sentence": False, "categories": False},
        "training": {"long_posts": "first", "join_rate": 0.0, "disguise_rate": 0.0},
        "trainer": {"gradient_clip_val": 1.0},
    },
    "paper": {
        "model": {
            "encoder": "google-bert/bert-base-uncased",
            "cleaning": "paper",
            "window": 512,
            "by_sentence": False,
            "categories": False,
            "pooling": "pooler",
            "dropout": None,
            "head_layers": 3,
            "head_width": 512,
            "verdicts": ["nch", "mv"],
        },
        "training": {
            "batch_size": 512,
            "batch_of": "largest",
            "learning_rate": 2e-5,
            "head_learning_rate": None,
            "schedule": "constant",
            "weight_decay": 0.0,
            "freeze_embeddings": False,
            "oversample": True,
            "class_balance": 0.0,
            "dataset_balance": 1.0,
            "tune_threshold": False,
            "long_posts": "first",
            "join_rate": 0.0,
            "disguise_rate": 0.0,
        },
        "trainer": {"max_epochs": 10},
    },
}

from mtlhate.config.experiment import load_experiment
from mtlhate.config.loading import load_config, sweep_trial
from mtlhate.config.schema import (
    Config,
    DatasetConfig,
    ExperimentConfig,
    LoraConfig,
    ModelConfig,
    TrainingConfig,
    WandbConfig,
)

__all__ = [
    "Config",
    "DatasetConfig",
    "ExperimentConfig",
    "LoraConfig",
    "ModelConfig",
    "TrainingConfig",
    "WandbConfig",
    "load_config",
    "load_experiment",
    "sweep_trial",
]

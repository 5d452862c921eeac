from mtlhate.config.loading import load_config, sweep_trial
from mtlhate.config.schema import Config, DatasetConfig, ModelConfig, TrainingConfig, WandbConfig

__all__ = ["Config", "DatasetConfig", "ModelConfig", "TrainingConfig", "WandbConfig", "load_config", "sweep_trial"]

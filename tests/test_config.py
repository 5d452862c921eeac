import re

import pytest

from mtlhate import MtlhateError
from mtlhate.config import load_config, load_experiment
from mtlhate.errors import ConfigError


def load(tmp_path, text, *overrides):
    (tmp_path / "job.yaml").write_text(text, encoding="utf-8")
    return load_config(tmp_path / "job.yaml", overrides)


def test_overrides_beat_the_file_which_beats_the_recipe(tmp_path):
    config = load(
        tmp_path,
        "datasets: {fox: {}}\ntraining: {batch_size: 8, learning_rate: 1e-4}\n"
        "trainer: {devices: 2, max_time: '00:01:00:00'}",
        *("recipe=paper", "training.batch_size=16", "trainer.devices=[0,1]", "trainer.benchmark=false"),
    )
    assert (config.training.batch_size, config.training.learning_rate, config.model.head_layers) == (16, 1e-4, 3)
    assert config.trainer == {"max_epochs": 10, "devices": [0, 1], "max_time": "00:01:00:00", "benchmark": False}


def test_unquoted_labels_stay_as_written(tmp_path):
    text = "datasets: {a: {problematic: [OFF, no, 007, 1e5, true, 1], labels: {yes: OFF, 2: null}}}"
    config = load(tmp_path, text, "datasets.b.problematic=[NO]", "datasets.c.problematic=on")
    assert config.datasets["a"].problematic == ["OFF", "no", "007", "1e5", "true", "1"]
    assert config.datasets["a"].labels == {"yes": "OFF", "2": None}
    assert (config.datasets["b"].problematic, config.datasets["c"].problematic) == (["NO"], ["on"])


@pytest.mark.parametrize("text", ["datasets: [fox, gab]", "\ufeffdatasets:\r\n  fox:\r\n  gab: {}\r\nmodel:\r\n"])
def test_short_forms(tmp_path, text):
    assert list(load(tmp_path, text).datasets) == ["fox", "gab"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ouput: x", "Unknown key 'ouput'. Did you mean 'output'?"),
        ("model: {encodr: x}", "Unknown key 'model.encodr'. Did you mean 'encoder'?"),
        ("datasets: {a: {problemtic: [x]}}", "Did you mean 'problematic'?"),
        ("learning_rate: 1", "Did you mean 'training.learning_rate'?"),
        ("recipe: papr", "Did you mean 'paper'?"),
        ("seed: soon", "Bad value for 'seed'"),
        ("training: {batch_size: 0}", "'training.batch_size' must be at least 1"),
        ("model: bert", "'model' must be a mapping"),
        ("seed: 1\nseed: 2", "line 2: not valid YAML: 'seed' is given twice"),
        ("seed: [", "not valid YAML"),
        ("seed: 1", "names no dataset"),
        ("datasets: {'a/b': {}}", "may hold only letters"),
        ("datasets: {a: {problematic: [[x]]}}", "problematic"),
        ("- a", "must be a mapping"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("overrides", "kept"),
    [
        (["datasets=[own]"], ["own"]),
        (["datasets.fox=null"], ["own"]),
        (["datasets=[own,gab]", "datasets.fox={}"], ["own", "gab", "fox"]),
        (["datasets.gab={}"], ["fox", "own", "gab"]),
    ],
)
def test_an_override_can_remove_a_dataset(overrides, kept):
    config = load_config({"datasets": {"fox": None, "own": {"path": "own.csv"}}}, overrides)
    assert (list(config.datasets), config.datasets["own"].path) == (kept, "own.csv")


def test_an_experiment_ignores_no_seed():
    assert load_experiment({"datasets": ["fox", "gab"]}, ["seed=7"]).experiment.seeds == [7]
    with pytest.raises(MtlhateError, match="does not use 'seed'"):
        load_experiment({"datasets": ["fox", "gab"]}, ["seed=7", "experiment.seeds=[1,2]"])


@pytest.mark.parametrize("override", ["datasets.fox.labels.a={b: c}", "datasets.fox.labels.a=[b]", "model.encoder=[b]"])
def test_a_collection_is_no_single_value(override):
    with pytest.raises(MtlhateError, match="must be a single value"):
        load_config({"datasets": ["fox"]}, [override])


def test_an_override_with_another_class_does_not_inherit_its_arguments():
    source = {"datasets": {"fox": {"loss": {"class_path": "focal", "init_args": {"gamma": 3}}}}}

    def arguments(override):
        return load_config(source, [override]).datasets["fox"].loss["init_args"]

    assert arguments("datasets.fox.loss.class_path=torch.nn.CrossEntropyLoss") == {}
    assert arguments("datasets.fox.loss={class_path: my.Loss, init_args: {cost: 2}}") == {"cost": 2}
    assert arguments("datasets.fox.loss.class_path=focal") == {"gamma": 3}
    assert arguments("datasets.fox.loss.init_args.gamma=1") == {"gamma": 1}

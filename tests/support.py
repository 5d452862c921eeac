"""Tiny encoders, made-up data, and the command line in this process or in real ones."""

import io
import json
import multiprocessing
import os
import re
import shlex
import socket
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
import yaml

import mtlhate
from mtlhate import console
from mtlhate.cli.main import main
from mtlhate.data import catalog, preparation

console.SHORTEST_SILENCE = console.LONGEST_SILENCE  # or a busy machine would add lines of progress to the messages

ROOT = Path(__file__).parent.parent
DEMO = Path(mtlhate.__file__).parent / "demo"
CORPORA = ROOT.parent / "shared" / "corpora"
needs_corpora = pytest.mark.skipif(not CORPORA.exists(), reason="the real corpora are not at hand")

FORUM = pd.read_csv(DEMO / "forum.csv")
CHAT = pd.read_csv(DEMO / "chat.csv")
DATASETS = {
    "forum": {"path": str(DEMO / "forum.csv"), "text": "post", "label": "label", "problematic": ["hate"]},
    "chat": {"path": str(DEMO / "chat.csv"), "text": "message", "label": "verdict", "problematic": ["abuse", "hate"]},
}

FLAN, SMOL = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
FAMILIES = {
    "bert": SIZES,
    "roberta": SIZES,
    "xlm-roberta": SIZES,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64},
    "modernbert": SIZES | {"local_attention": 8, "global_attn_every_n_layers": 2, "cls_token_id": 2, "sep_token_id": 3},
    "deberta-v2": SIZES,
}


def from_hub(name):
    """The tests of real models are skipped where the hub cannot be reached."""
    try:
        transformers.AutoConfig.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    return name


def make_encoder(folder, family="bert", **changes):
    """Random weights, a window of about 48 tokens, and a vocabulary of the made-up posts' words."""
    words = re.findall(r"\w+|\S", " ".join([*FORUM["post"], *CHAT["message"], "rose pile of poo @ [ ]"]).lower())
    letters = [prefix + letter for letter in "abcdefghijklmnopqrstuvwxyz0123456789" for prefix in ("", "##")]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words])
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    settings = {"vocab_size": len(tokens), "max_position_embeddings": 48, "initializer_range": 0.1}
    special = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family] | settings | special | changes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def make_decoder(folder, family="llama"):
    """Random weights, and a byte-level tokenizer that adds no special token and has none for padding."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(FORUM["post"], vocab_size=500, special_tokens=["<end>"], show_progress=False)
    tokenizer = tokenizers.Tokenizer.from_str(backend.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)
    sizes = SIZES | {"vocab_size": backend.get_vocab_size(), "max_position_embeddings": 48, "num_key_value_heads": 1}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes, initializer_range=0.1, bos_token_id=0, eos_token_id=0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def write_config(folder, encoder, **changes):
    config = {
        "output": str(folder / "run"),
        "model": {"encoder": str(encoder)},
        "datasets": DATASETS,
        "training": {"batch_size": 32, "learning_rate": 1e-3},
        "trainer": {"max_epochs": 2, "accelerator": "cpu", "precision": "32-true"},
        "wandb": {"mode": "disabled"},
    }
    for key, value in changes.items():
        config[key] = config[key] | value if key in config and isinstance(value, dict) and key != "datasets" else value
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "job.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder / "job.yaml"


def weights(run):
    files = [run / "model" / "encoder" / "model.safetensors", run / "model" / "heads.safetensors"]
    return {name: value for file in files for name, value in safetensors.torch.load_file(file).items()}


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def wandb_records(run):
    """What the offline runs would upload. The file is a LevelDB log: 32 KiB blocks of 7-byte headers and fragments."""
    from wandb.proto.wandb_internal_pb2 import Record

    records = []
    for file in sorted(run.glob("wandb/offline-run-*/*.wandb")):
        content, at, payload = file.read_bytes(), 7, b""
        while at + 7 <= len(content):
            if (left := -at % 32768) and left < 7:
                at += left
                continue
            size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
            payload += content[at + 7 : at + 7 + size]
            at += 7 + size
            if kind in (1, 4):  # a whole record, or its last fragment
                records.append(Record.FromString(payload))
                payload = b""
    return records


def wandb_history(run):
    rows = [record.history.item for record in wandb_records(run) if record.HasField("history")]
    return [{item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row} for row in rows]


@dataclass
class Result:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def error(self):
        """The one line that names the cause."""
        assert self.status == 1, self.err
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("Error: ")
        return last


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    argv = ["mtlhate", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", argv),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Result(stop.value.code, out.getvalue(), err.getvalue())


def page(name):
    return (ROOT / "docs" / name).read_text()


def write_examples(name, folder):
    """Several blocks with one title make one file."""
    files = {}
    for file, content in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page(name), re.DOTALL):
        files[file] = files.get(file, "") + content
    for file, content in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(content)


def check(datasets, seed=0):
    """What `datasets check` reports, without a tokenizer."""
    preparation.read_all(datasets)
    preparation.split(datasets, seed)
    return catalog.describe(datasets)


def first_batch(config):
    data = mtlhate.MultiTaskDataModule.from_config(config)
    module = mtlhate.MultiTaskModule.from_config(config, data)
    return module, next(iter(data.train_dataloader()))[0]


def commands(name):
    blocks = re.findall(r"```sh\n(.*?)```", page(name), re.DOTALL)
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.replace("\\\n", "").splitlines()]
    return [words[1:] for words in lines if words[0] == "mtlhate"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


_forks = multiprocessing.get_context("forkserver")  # real processes that need not import torch again
_forks.set_forkserver_preload(["tests.preloaded"])


def _serve(arguments, environment, logs, before):
    os.environ.update(environment)
    for descriptor, path in enumerate(logs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = ["mtlhate", *arguments]
    if before:
        before()
    main()


class Process:
    """The command line in a process of its own. `before` is a function to call there first."""

    def __init__(self, folder, *arguments, env=None, before=None):
        self.logs = [folder / f"{id(self)}.{stream}" for stream in ("out", "err")]
        arguments = [str(argument) for argument in arguments]
        self.process = _forks.Process(
            target=_serve, args=(arguments, dict(os.environ) | (env or {}), self.logs, before)
        )
        self.process.start()

    def wait(self, seconds=60):
        self.process.join(seconds)
        if self.process.is_alive():
            self.process.kill()
            pytest.fail(f"The process hangs: {self.logs[1].read_text()}")
        return Result(self.process.exitcode, *(log.read_text() for log in self.logs))


def on_ranks(ranks, config, *overrides, env=None, seconds=60):
    """`mtlhate train` as one process for each rank, as an outside launcher would start them."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())} | (env or {})
    arguments = ["train", config, f"trainer.devices={ranks}", *overrides]
    processes = [Process(config.parent, *arguments, env=shared | {"LOCAL_RANK": str(rank)}) for rank in range(ranks)]
    return [process.wait(seconds) for process in processes]


FAULTY = DATASETS | {"forum": {"module": f"{ROOT}/tests/training/faulty.py:Faulty", "path": str(DEMO / "forum.csv")}}


def assert_same_run(run, expected, tolerance=0.0):
    torch.testing.assert_close(weights(run), weights(expected), atol=tolerance, rtol=0)
    for part in ("best", "validation", "test"):
        assert metrics(run)[part] == metrics(expected)[part]

"""Contenders in training. Each takes one pass over the training rows, then predicts the test rows."""

import re
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from experiments.bench.turns import end_turn, wait_for_turn
from mtlhate.tasks.metrics import confusion_matrix, macro_f1

ON_GPU = torch.cuda.is_available()


class Clock:
    """Measures posts a second. With `warm`, and on a GPU, it skips the first half of the steps, which compile."""

    def __init__(self, batch: int, warm: bool) -> None:
        self.batch, self.warm, self.step = batch, warm or ON_GPU, 0

    def tick(self, steps: int) -> None:
        self.first, self.steps = steps // 2 if self.warm else 0, steps
        if self.step == self.first:
            wait_for_turn()
            self.started = _now()

    def tock(self) -> None:
        self.step += 1
        if self.step == self.steps:
            self.rate = (self.steps - self.first) * self.batch / (_now() - self.started)
            end_turn(self.rate)


def ours(
    encoder: str,
    posts: str,
    batch: int,
    rate: float,
    window: int,
    folder: str,
    heads: int = 1,
    warm: bool = False,
    backward_share: float = 1.0,
) -> dict[str, Any]:
    """Train with mtlhate. With several heads, the same posts are dealt out to that many datasets."""
    import mtlhate
    from mtlhate.training.module import MultiTaskModule

    table, datasets = pd.read_parquet(posts), {}
    for head in range(heads):
        table[head::heads].to_parquet(path := Path(folder, f"{head}.parquet"))
        datasets[f"d{head}"] = {"path": str(path), "problematic": ["1"], "split": "split"}
    config = {
        "output": f"{folder}/run",
        "recipe": "plain",  # the peers do not augment either
        "cache_dir": f"{folder}/cache",
        "model": {"encoder": encoder, "window": window},
        "datasets": datasets,
        "training": {
            "batch_size": batch,
            "learning_rate": rate,
            "backward_share": backward_share,
            "accelerate": "always",
            "tune_threshold": False,
        },
        "trainer": {"max_epochs": 1, "devices": 1},
    }
    clock = Clock(batch, warm)
    MultiTaskModule.on_train_batch_start = lambda self, *_: clock.tick(self.trainer.estimated_stepping_batches)
    MultiTaskModule.on_train_batch_end = lambda *_: clock.tock()
    try:
        metrics = mtlhate.train(config)
    finally:
        del MultiTaskModule.on_train_batch_start, MultiTaskModule.on_train_batch_end
    matrix = sum(np.array(figures["verdicts"]["joint"]["confusion"]) for figures in metrics["test"].values())
    return {"rate": clock.rate, "macro_f1": float(macro_f1(matrix))}


def trainer(
    encoder: str,
    posts: str,
    batch: int,
    rate: float,
    window: int,
    folder: str,
    tuned: bool,
    lean: bool = False,
    warm: bool = False,
    by_layer: bool = False,
) -> dict[str, Any]:
    """Train with Transformers' Trainer. `lean` drops dropout and freezes word embeddings.

    `warm` compiles the whole model, which takes minutes on a GPU. `by_layer` compiles one layer, which serves for all.
    """
    import datasets
    import transformers

    from mtlhate.model.fast.hardware import has_bf16, keep_freed_memory

    if tuned:
        keep_freed_memory()
        torch.backends.cuda.enable_cudnn_sdp(False)  # it stops to build a plan for each new shape
    table = pd.read_parquet(posts)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    options: dict[str, Any] = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if lean else {}
    bf16 = has_bf16(torch.device("cuda" if ON_GPU else "cpu"))  # emulated, it is slower than fp32
    if tuned and bf16 and not ON_GPU:
        options["attn_implementation"] = "eager"  # the fused kernel's bf16 backward pass is slow on a CPU
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, **options)
    model.get_input_embeddings().requires_grad_(not lean)
    if by_layer:
        for layer in model.base_model.encoder.layer:
            layer.compile(dynamic=True)

    def tokenized(split: str) -> datasets.Dataset:
        rows = table[table["split"] == split]
        if split == "test":
            rows = rows.sort_values("text", key=lambda texts: texts.str.len())
        encoded = tokenizer(rows["text"].tolist(), truncation=True, max_length=window)
        return datasets.Dataset.from_dict({**encoded, "label": rows["label"].tolist()})

    class Timing(transformers.TrainerCallback):
        def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            clock.tick(state.max_steps)

        def on_step_end(self, *_: Any, **__: Any) -> None:
            clock.tock()

    best = {"bf16": bf16, "train_sampling_strategy": "group_by_length", "optim": "adamw_torch_fused"}
    best |= {"torch_compile": warm, "dataloader_num_workers": 4 if ON_GPU else 0}
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=batch,
        per_device_eval_batch_size=32,
        learning_rate=rate,
        warmup_steps=0.06,
        num_train_epochs=1,
        use_cpu=not ON_GPU,
        report_to="none",
        disable_tqdm=True,
        **(best if tuned else {"max_steps": 64 if ON_GPU else 4}),
    )
    clock = Clock(batch, warm)
    job = transformers.Trainer(
        model, arguments, train_dataset=tokenized("train"), processing_class=tokenizer, callbacks=[Timing()]
    )
    job.train()
    if not tuned:  # too slow for a whole pass
        return {"rate": clock.rate, "partial": True}
    test = job.predict(tokenized("test"))
    matrix = confusion_matrix(test.label_ids, test.predictions.argmax(1), 2)
    return {"rate": clock.rate, "macro_f1": float(macro_f1(matrix))}


def until_first_step(config: dict[str, Any], folder: str) -> dict[str, Any]:
    import mtlhate
    from mtlhate.training.module import MultiTaskModule

    class Started(Exception):
        pass

    def stop(*_: Any) -> None:
        raise Started

    sizes = []

    def watch() -> None:
        """Peak RAM also counts mapped files, which the system can drop at any time."""
        while True:
            sizes.append(int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    MultiTaskModule.training_step = stop
    try:
        mtlhate.train(config | {"output": folder})
    except Started:
        return {"unmapped": max(sizes) / 2**20}
    raise AssertionError("training did not start")


def _now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


CONTENDERS = {
    "mtlhate": ours,
    "mtlhate, eight datasets": partial(ours, heads=8),
    "mtlhate, sampled backward pass": partial(ours, backward_share=0.3),
    "Trainer, defaults": partial(trainer, tuned=False),
    "Trainer, tuned": partial(trainer, tuned=True),
    "Trainer, tuned, with our settings": partial(trainer, tuned=True, lean=True),
    "until the first step": until_first_step,
}

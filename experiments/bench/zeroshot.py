"""Contenders in zero-shot prompting, with the paper's prompt. Loading the model is not in the rate."""

import time
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.research.zeroshot.questions import LEVELS

QUESTION = LEVELS["a"]


def ours(model: str, posts: str, precision: str, folder: str) -> dict[str, Any]:
    from mtlhate.research.zeroshot.classifier import ZeroShot

    classifier, table = ZeroShot(model, QUESTION, precision=precision), pd.read_csv(posts, keep_default_na=False)
    started = time.perf_counter()
    return _result(table, classifier.predict(table["text"])["zeroshot_label"] == "OFF", started)


def generate(model: str, posts: str, precision: str, folder: str) -> dict[str, Any]:
    """Generate three tokens greedily, in length-sorted batches of 16 posts and with our allocator setting."""
    import torch
    import transformers

    from mtlhate.model.fast.hardware import keep_freed_memory

    two_part = transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if two_part else transformers.AutoModelForCausalLM
    device = "cuda" if torch.cuda.is_available() else "cpu"
    llm = kind.from_pretrained(model, dtype={"fp32": torch.float32, "bf16": torch.bfloat16}[precision]).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="right" if two_part else "left")
    table = pd.read_csv(posts, keep_default_na=False)
    keep_freed_memory()

    def prompt(post: str) -> str:
        if not tokenizer.chat_template:
            return f"{QUESTION.ask_about(post)}\n\nAnswer: {QUESTION.answer}"
        turn = [{"role": "user", "content": QUESTION.ask_about(post)}]
        return tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True) + QUESTION.answer

    started, answers = time.perf_counter(), []
    prompts = table["text"].map(prompt).to_numpy(object)
    order = np.argsort(list(map(len, tokenizer(list(prompts))["input_ids"])))
    for rows in np.array_split(order, -(-len(order) // 16)):
        batch = tokenizer(list(prompts[rows]), padding=True, return_tensors="pt").to(device)
        tokens = llm.generate(**batch, max_new_tokens=3, do_sample=False)
        new = tokens if two_part else tokens[:, batch["input_ids"].shape[1] :]
        answers += tokenizer.batch_decode(new, skip_special_tokens=True)
    flagged = np.array([answer.strip().lower().startswith("offens") for answer in answers])
    return _result(table, flagged[np.argsort(order)], started)


def _result(table: pd.DataFrame, flagged: Any, started: float) -> dict[str, Any]:
    rate = len(table) / (time.perf_counter() - started)
    from sklearn.metrics import f1_score

    return {"rate": rate, "macro_f1": f1_score(table["label"] == 1, flagged, average="macro")}


CONTENDERS = {"mtlhate": ours, "generate, length-sorted": generate}

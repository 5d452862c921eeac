"""Simulated workers on an exported batch."""

import html

import numpy as np
import pandas as pd

LABELS = ["neutral", "abuse", "hate"]


def mturk_results(batch, truth, path, workers=8, careless=("random", "alternating", "constant"), noise=0.15):
    """As MTurk writes them: a column for each radio button, and rows that stop short of the last two columns.

    `truth` gives an item's label. Attentive workers mostly give it.
    """
    random, rows = np.random.default_rng(0), []
    for worker in [*(f"A{number}" for number in range(workers - len(careless))), *careless]:
        for _, task in pd.read_csv(batch, dtype=str, keep_default_na=False).iterrows():
            row = {"HITId": task.name, "WorkerId": worker, "AssignmentStatus": "Submitted", **task.add_prefix("Input.")}
            for slot in range(1, len(task) // 2 + 1):
                if item := html.unescape(task[f"item_{slot}"]):
                    guess = random.choice(LABELS)
                    answer = {"random": guess, "alternating": LABELS[slot % 2], "constant": "hate"}.get(worker)
                    answer = answer or (guess if random.random() < noise else truth(item))
                    row |= {f"Answer.label_{slot}.{label}": str(label == answer).lower() for label in LABELS}
            rows.append(row)
    header, body = pd.DataFrame(rows).to_csv(index=False).split("\n", 1)
    path.write_text(f"{header},Approve,Reject\n{body}")
    return path

"""Simulated workers on an exported batch."""

import csv
import html

import numpy as np
import pandas as pd

LABELS = ["neutral", "abuse", "hate"]
MARKUP = '<script>document.title="ran"</script><b>bold</b> "q" 😀'
AWKWARD = {  # each post, and what a worker should see of it
    MARKUP: MARKUP,
    "'=1+1 ${text_1} {{ x }} &amp; ü": "=1+1 ${text_1} {{ x }} & ü",
    "'@someone see https://example.org/a, bit.ly/x or a.b@example.org": "@user see [link] [link] or [email]",
}
TURKLE_COLUMNS = ["HITId", "HITTypeId", "Title", "CreationTime", "MaxAssignments", "AssignmentDurationInSeconds"]
TURKLE_COLUMNS += ["AssignmentId", "WorkerId", "AcceptTime", "SubmitTime", "WorkTimeInSeconds"]


def turkle_results(batch, truth, path, workers=8, careless=("random", "alternating", "constant"), noise=0.15):
    """Write results in Turkle's form, which test_turkle.py checks. Attentive workers mostly answer `truth(item)`."""
    rng = np.random.default_rng(0)
    tasks = pd.read_csv(batch, dtype=str, keep_default_na=False)
    names = [*(f"A{number}" for number in range(workers - len(careless))), *careless]
    rows = []
    for worker_id, worker in enumerate(names):
        for task_id, task in tasks.iterrows():
            row = {"HITId": task_id, "WorkerId": worker_id, "Turkle.Username": worker, **task.add_prefix("Input.")}
            for slot in range(1, len(task) // 2 + 1):
                if item := html.unescape(task[f"item_{slot}"]):
                    guess = rng.choice(LABELS)
                    answer = {"random": guess, "alternating": LABELS[slot % 2], "constant": "hate"}.get(worker)
                    row[f"Answer.label_{slot}"] = answer or (guess if rng.random() < noise else truth(item))
            rows.append(row)
    results = pd.DataFrame(rows)
    inputs, answers = (sorted(results.filter(like=prefix)) for prefix in ("Input.", "Answer."))
    results = results.reindex(columns=[*TURKLE_COLUMNS, *inputs, *answers, "Turkle.Username"])
    results.to_csv(path, index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n")
    return path

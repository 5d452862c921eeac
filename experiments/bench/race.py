"""Runs contenders in turn, each in a fresh process, and tabulates them."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

HEADER = "| | Posts/s | Range | Process, s | Peak RAM, GB | Quality |\n|---|--:|--:|--:|--:|---|"


def run_once(kind: str, name: str, arguments: dict[str, Any], folder: str) -> dict[str, Any]:
    call = json.dumps([kind, name, arguments | {"folder": folder}], default=str)
    started = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-m", __name__, call],
        capture_output=True,
        text=True,
        env=os.environ | {"USE_HUB_KERNELS": "0", "MTLHATE_CACHE": f"{folder}/tokens"},
    )
    if process.returncode:
        sys.exit(f"{name} failed:\n{process.stderr[-3000:]}")
    return json.loads(process.stdout.splitlines()[-1]) | {"seconds": time.perf_counter() - started}


def race(title: str, kind: str, names: Sequence[str], repeats: int, reference: Any = None, **arguments: Any) -> None:
    """Print a table of the contenders. `reference` holds the fp32 predictions that scorers are compared with."""
    import pandas as pd

    results: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for _ in range(repeats):
        for name in names:
            with TemporaryDirectory() as folder:
                results[name].append(result := run_once(kind, name, arguments, folder))
                if reference is not None:
                    found = pd.read_csv(Path(folder, "scored.csv"))
                    expected = reference[: len(found)]
                    result["changed"] = (found["problematic"] != expected["problematic"]).mean()
                    result["drift"] = (found["problematic_score"] - expected["problematic_score"]).abs().mean()
    print(f"\n**{title}**\n\n{HEADER}", *(_row(name, runs) for name, runs in results.items()), sep="\n", flush=True)


def _row(name: str, runs: list[dict[str, Any]]) -> str:
    def middle(key: str, form: str) -> str:
        return form.format(median(run[key] for run in runs)) if key in runs[0] else ""

    rates = [run["rate"] for run in runs if "rate" in run]
    cells = [
        f"{name} ({runs[0]['precision']})" if name == "mtlhate" and "precision" in runs[0] else name,
        middle("rate", "{:,.0f}"),
        f"{min(rates):,.0f}-{max(rates):,.0f}" if len(rates) > 1 else "",
        "part only" if runs[0].get("partial") else middle("seconds", "{:.0f}"),
        middle("gigabytes", "{:.2f}"),
        middle("macro_f1", "macro-F1 {:.3f}")
        + middle("changed", "{:.2%} differ")
        + middle("drift", ", scores by {:.3f}")
        + middle("unmapped", "{:.2f} GB without mapped files"),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    kind, name, arguments = json.loads(sys.argv[1])
    result = import_module(f"experiments.bench.{kind}").CONTENDERS[name](**arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # ru_maxrss would count the parent's
    print(json.dumps(result | {"gigabytes": int(peak[1]) / 2**20}))

"""A detector's calibrated log-odds as a small ReLU network on its pooled vector, which stock layers can hold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mtlhate.errors import ModelError
from mtlhate.scoring.detector import Detector
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.verdicts import BINARY_HEADS

USE_ONNX = "The ONNX export has no such limit."


@dataclass
class LinearHeads:
    """A linear map from the pooled vector to calibrated log-odds.

    The log-odds of `problematic` is the highest of the first `candidates` rows. A row for each category follows.
    """

    weight: Tensor
    bias: Tensor
    candidates: int

    @classmethod
    def of(cls, detector: Detector) -> "LinearHeads":
        """Read the map off a detector's heads, or refuse heads that are not linear."""
        if detector.verdict not in ("policy", *BINARY_HEADS):
            others = [name for name in detector.model.verdicts if name in ("policy", *BINARY_HEADS)]
            remedy = f"Choose another with --verdict: {', '.join(others)}. " if others else ""
            raise ModelError(
                f"No Transformers classifier can give the '{detector.verdict}' verdict. {remedy}{USE_ONNX}"
            )
        width = detector.model.encoder.width
        bias = _log_odds(detector, torch.zeros(1, width))[0]
        weight = (_log_odds(detector, torch.eye(width)) - bias).T
        probes = torch.randn(16, width, generator=torch.Generator().manual_seed(0))
        if not torch.allclose(_log_odds(detector, probes), probes @ weight.T + bias, atol=1e-3, rtol=1e-3):
            raise ModelError(
                f"A Transformers classifier needs linear heads (model.head_layers=1), and the '{detector.verdict}' "
                f"verdict has others. {USE_ONNX}"
            )
        return cls(weight, bias, candidates=len(bias) - len(detector.categories))

    def stages(self) -> list[tuple[Tensor, Tensor]]:
        """Return the matrices of each `outer @ relu(inner @ x)`, which in turn reduce the candidates to their highest.

        There is always one stage. Each halves the candidates, by `max(a, b) = a + relu(b - a)`, and carries a value
        through as `relu(a) - relu(-a)`.
        """
        stages: list[tuple[Tensor, Tensor]] = []
        values, candidates = len(self.bias), self.candidates
        while candidates > 1 or not stages:
            pairs, rows = candidates // 2, torch.eye(values)
            kept, differences = rows[pairs:], rows[:pairs] - rows[pairs : 2 * pairs]
            values, candidates = values - pairs, candidates - pairs
            outer = torch.cat([torch.eye(values), -torch.eye(values), torch.eye(values, pairs)], dim=1)
            stages.append((torch.cat([kept, -kept, differences]), outer))
        return stages


def _log_odds(detector: Detector, vectors: Tensor) -> Tensor:
    model, categories = detector.model, detector.model.heads.categories
    logits = model.heads(vectors)
    if detector.verdict == "policy":
        candidates = [replace(categories, policy=[name]).policy_margin(logits[HEAD]) for name in categories.policy]
    else:
        candidates = [model.heads.log_odds(logits, detector.verdict)]
    calibrated = [(model.verdicts[detector.verdict], candidate) for candidate in candidates]
    for column, (name, calibration) in enumerate(categories.calibrations.items()):
        if name in categories.names:
            calibrated.append((calibration, logits[HEAD][:, column]))
    return torch.stack([calibration.slope * values + calibration.intercept for calibration, values in calibrated], 1)

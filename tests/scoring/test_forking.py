import multiprocessing
import sys

import pytest
import torch

from mtlhate import Detector
from tests.support import FORUM


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_is_forked_after_scoring_with_two_threads_scores_too(run):
    torch.set_num_threads(2)
    detector = Detector.load(run, device="cpu", precision="fp32")
    expected = detector.predict(FORUM["post"])["problematic"]

    def work():
        sys.exit(0 if detector.predict(FORUM["post"])["problematic"].equals(expected) else 1)

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(30)
    worker.kill()
    assert worker.exitcode == 0
    assert detector.predict(FORUM["post"])["problematic"].equals(expected)

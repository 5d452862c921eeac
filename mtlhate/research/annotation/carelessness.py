"""Two tests for a worker who answers without reading."""

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from mtlhate.research.annotation.agreement import majority_labels

MIN_VOTES_FOR_CYCLE = 20
MIN_CYCLE_RATE = 0.9
CYCLE_LENGTHS = (2, 3)
STRICTNESS = np.linspace(-1.5, 1.5, 7)  # an attentive worker's shift in the log-odds of a problematic label
CONSENSUS_LEVELS = 5  # The fraction of the other workers' votes that are problematic is rounded to quarters.
PRIOR_VOTES = 0.5


def alternates(answers: np.ndarray) -> bool:
    """Tell whether nearly every answer differs from the last one, and repeats the one two or three before it."""
    if len(answers) < MIN_VOTES_FOR_CYCLE:
        return False
    changes = answers[1:] != answers[:-1]
    if changes.mean() < MIN_CYCLE_RATE:
        return False
    return any(np.mean(answers[length:] == answers[:-length]) >= MIN_CYCLE_RATE for length in CYCLE_LENGTHS)


def careless_log_odds(
    votes: pd.DataFrame, peer_counts: np.ndarray, is_problematic: np.ndarray, blocked: np.ndarray
) -> np.ndarray:
    """Return each worker's log Bayes factor for being careless rather than attentive.

    Args:
        votes: The `worker` and `label` of each vote that has peers, which are the other votes on its item.
        peer_counts: For each of those votes, its peers by label.
        is_problematic: A mask over the labels.
        blocked: A mask over the workers. Their answers do not count towards what is usual.
    """
    label_counts = np.zeros((len(blocked), len(is_problematic)))
    np.add.at(label_counts, (votes["worker"], votes["label"]), 1)
    careless = _careless_log_likelihood(label_counts)
    attentive = _attentive_log_likelihood(votes, peer_counts, is_problematic, blocked)
    return careless - attentive


def _careless_log_likelihood(label_counts: np.ndarray) -> np.ndarray:
    """A careless worker draws answers from some mix of the labels, whatever the post."""
    num_labels = label_counts.shape[1]
    totals = label_counts.sum(axis=1)
    any_mix = gammaln(num_labels) + gammaln(label_counts + 1).sum(axis=1) - gammaln(totals + num_labels)
    even_mix = -totals * np.log(num_labels)
    single_label = np.where(label_counts.max(axis=1) == totals, -np.log(num_labels), -np.inf)
    return _log_mean_exp([any_mix, even_mix, single_label])


def _attentive_log_likelihood(
    votes: pd.DataFrame, peer_counts: np.ndarray, is_problematic: np.ndarray, blocked: np.ndarray
) -> np.ndarray:
    """An attentive worker answers as the crowd does where the peers voted alike, but may be stricter or milder."""
    workers = votes["worker"].to_numpy()
    answers = votes["label"].to_numpy()
    majority = majority_labels(peer_counts, is_problematic)
    problematic_fraction = peer_counts[:, is_problematic].sum(axis=1) / peer_counts.sum(axis=1)
    consensus = np.rint(problematic_fraction * (CONSENSUS_LEVELS - 1)).astype(int)

    num_labels = len(is_problematic)
    trusted = ~blocked[workers]
    crowd_answers = np.full((num_labels, CONSENSUS_LEVELS, num_labels), PRIOR_VOTES)
    np.add.at(crowd_answers, (majority[trusted], consensus[trusted], answers[trusted]), 1)

    log_likelihoods = []
    for shift in STRICTNESS:
        weights = crowd_answers * np.where(is_problematic, np.exp(shift), 1)
        log_probabilities = np.log(weights / weights.sum(axis=-1, keepdims=True))
        log_likelihoods.append(np.bincount(workers, log_probabilities[majority, consensus, answers], len(blocked)))
    return _log_mean_exp(log_likelihoods)


def _log_mean_exp(log_likelihoods: list[np.ndarray]) -> np.ndarray:
    return logsumexp(log_likelihoods, axis=0) - np.log(len(log_likelihoods))

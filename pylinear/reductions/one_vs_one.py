"""A target for each pair of classes, as in LIBSVM.

Classes are numbered by their place in the model's labels. The pairs are (0, 1), (0, 2), …, (1, 2),
…, and a score above 0 is a vote for the first of the two.
"""

from functools import lru_cache

import numpy as np

from pylinear.arrays import Array
from pylinear.reductions import CERTAIN

LEAST_CHANCE = 1e-7  # of either class of a pair, so that the coupling has one solution


def n_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


def pairs(n_classes: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(n_classes) for b in range(a + 1, n_classes)]


@lru_cache(4)
def targets_by_class(n_classes: int) -> Array:
    """(classes, classes − 1): the targets that pair a class with each other one, in order."""
    table = np.zeros((n_classes, n_classes), np.int64)
    table[np.triu_indices(n_classes, 1)] = np.arange(n_pairs(n_classes))
    return (table + table.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def votes(scores: Array, n_classes: int) -> Array:
    """Each class's votes, plus its summed scores squeezed into (−⅓, ⅓) to break ties."""
    wins, sums = np.zeros((2, n_classes, len(scores)))
    by_target, start = np.ascontiguousarray(scores.T), 0
    for first in range(n_classes - 1):
        block = by_target[start : start + n_classes - first - 1]
        start += len(block)
        is_won, margins = block > 0, np.where(np.abs(block) < CERTAIN, block, 0)
        wins[first] += is_won.sum(axis=0)
        wins[first + 1 :] += ~is_won
        sums[first] += margins.sum(axis=0)
        sums[first + 1 :] -= margins
    sums /= 3 * np.abs(sums) + 3
    totals: Array = wins + sums
    return totals.T


def coupled(log_odds: Array, n_classes: int) -> Array:
    """Probabilities p from the pairs' own, r, by the second method of Wu, Lin and Weng (2004).

    They minimise Σᵢⱼ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² = 2·pᵀQp subject to Σp = 1, so p ∝ (Q + 11ᵀ)⁻¹·1.
    """
    chances = 0.5 + 0.5 * np.tanh(log_odds / 2)
    chances = chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(chances), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = chances, 1 - chances
    Q, diagonal = -r * r.mT, np.arange(n_classes)
    Q[:, diagonal, diagonal] = (r * r).sum(axis=1)
    is_lost = np.zeros(r.shape, bool)
    is_lost[:, first, second], is_lost[:, second, first] = log_odds <= -CERTAIN, log_odds >= CERTAIN
    Q[:, diagonal, diagonal] += CERTAIN * is_lost.any(axis=2)  # a class that the cell lacks
    shares = np.maximum(np.linalg.solve(Q + 1, np.ones(n_classes)), 0)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def among_all(present: Array, n_classes: int) -> tuple[Array, Array]:
    """For a model of only the `present` classes: its targets' places among those of all classes,
    and intercepts for the rest, by which an absent class loses to each one that is present."""
    has = np.isin(np.arange(n_classes), present)
    first, second = np.triu_indices(n_classes, 1)
    return np.flatnonzero(has[first] & has[second]), CERTAIN * (1.0 * has[first] - has[second])

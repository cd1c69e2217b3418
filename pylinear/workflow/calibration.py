"""Sigmoids that turn scores into probabilities (Platt, 1999), fitted to held-out scores."""

import warnings

import numpy as np

from pylinear import progress
from pylinear.arrays import Array
from pylinear.errors import PylinearWarning
from pylinear.formats.libsvm import Table
from pylinear.matrix import Dense
from pylinear.objectives.shards import Examples
from pylinear.settings import Settings
from pylinear.workflow.classes import find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import stratified_folds
from pylinear.workflow.metrics import Tally, class_scores
from pylinear.workflow.training import train
from pylinear.workflow.validation import held_out_tallies

N_FOLDS = 5
# Logistic regression with a penalty too slight to matter, on scores scaled to at most 1.
SIGMOID = Settings(solver=0, C=1e6, eps=1e-7, bias=1.0, free_bias=True)


def calibrate(data: Dataset, settings: Settings) -> Array:
    """Slopes and intercepts, (2, targets), for the model that these rows and settings give."""
    labels = find_classes(data, settings).labels
    folds = stratified_folds(data, N_FOLDS, settings.seed)
    with progress.part(0.95):
        counted = sum(held_out_tallies(folds, settings, frozenset({"scored"})), Tally())
    splits = (folds.split(fold)[1] for fold in range(folds.n_folds))
    weights = np.concatenate([w for held in splits for w in held.sum(_weights, data.examples)])
    with progress.part(0):
        sigmoids = [
            fit_sigmoid(*class_scores(counted, label), weights, data.budget)
            for label in labels[: settings.problem.n_targets(len(labels))]
        ]
    return np.array(sigmoids).T


def fit_sigmoid(
    members: Array, scores: Array, weights: Array, budget: float
) -> tuple[float, float]:
    """Platt's targets fall just short of 0 and 1, so each row enters once on either side."""
    known = np.isfinite(scores)  # a fold that lacks the class has no score for it
    members, scores, weights = members[known], scores[known], weights[known]
    n_members, n_others = weights[members].sum(), weights[~members].sum()
    if not n_members or not n_others:
        message = "a class has too few rows to calibrate, so its score is taken as its log-odds"
        warnings.warn(PylinearWarning(message), stacklevel=1)
        return 1.0, 0.0
    targets = np.where(members, (n_members + 1) / (n_members + 2), 1 / (n_others + 2))
    unit = np.abs(scores).max() or 1.0
    X, y = Dense(np.tile(scores / unit, 2)[:, None]), np.repeat([1.0, -1.0], len(scores))
    data = Dataset.of(Table(X, y, np.ones(1, np.int64), (1, 1)), budget)
    model = train(data.weighted(np.r_[weights * targets, weights * (1 - targets)]), SIGMOID)
    if model.weights.item() < 0:  # held-out scores say nothing, and must not be read backwards
        share = np.average(targets, weights=weights)
        return 0.0, float(np.log(share / (1 - share)))
    return model.weights.item() / unit, model.intercepts.item()


def _weights(held_out: Examples, examples: Examples) -> list[Array]:
    return [examples.row_weights[held_out.row_weights]]

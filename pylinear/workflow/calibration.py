"""Sigmoids that turn scores into probabilities (Platt, 1999), fitted to held-out scores."""

import numpy as np

from pylinear import parallel, progress
from pylinear.arrays import Array
from pylinear.errors import warn
from pylinear.formats.libsvm import Table
from pylinear.matrix import Dense, Matrix, Stored
from pylinear.model import Model
from pylinear.objectives.shards import Examples
from pylinear.reductions import CERTAIN
from pylinear.rule import Rule
from pylinear.settings import DEFAULT_FOLDS, Settings
from pylinear.workflow.budget import make_room
from pylinear.workflow.classes import Classes, find_classes
from pylinear.workflow.dataset import Dataset
from pylinear.workflow.folds import Folds, held_out_scores, stratified_folds
from pylinear.workflow.metrics import Scored, against_the_rest
from pylinear.workflow.preparation import shared_features
from pylinear.workflow.trainer import Trainer
lazy from pylinear.reductions.one_vs_one import pairs, targets_by_class
lazy from pylinear.workflow.fitting import fit, scores_in_blocks

# Logistic regression with a penalty too slight to matter, on scores scaled to at most 1.
SIGMOID = Settings(solver=0, C=1e6, eps=1e-7, bias=1.0, free_bias=True)


def calibrate(data: Dataset, settings: Settings, classes: Classes | None = None) -> Array:
    """Slopes and intercepts, (2, targets), for the model that these rows and settings give.

    `classes` are that model's, if they are not just those of the rows.
    """
    data = make_room(data, settings, min(parallel.thread_count(), DEFAULT_FOLDS))
    classes = classes or find_classes(data, settings)
    labels = classes.labels
    folds = stratified_folds(data, DEFAULT_FOLDS, settings.seed)
    if not settings.is_one_problem:
        return _calibrate_parts(folds, settings, classes)
    features = shared_features(data, settings)

    def score(number: int) -> list[tuple[Scored, Array]]:
        training, held_out = folds.split(number)
        trainer = Trainer(training, settings, features)
        W = trainer.unstacked(trainer.solve([settings]))
        return trainer.shards.X.sum(_scored_and_weights, held_out, data.examples, trainer.rule, W)

    with progress.part(0.95):
        parts = [part for fold in folds.each(score, range(folds.n_folds)) for part in fold]
    scored, weights = [part[0] for part in parts], np.concatenate([part[1] for part in parts])
    with progress.part(0):
        sigmoids = [
            fit_sigmoid(*against_the_rest(scored, label), weights, data.budget)
            for label in labels[: settings.problem.n_targets(len(labels))]
        ]
    return np.array(sigmoids).T


def _calibrate_parts(folds: Folds, settings: Settings, classes: Classes) -> Array:
    """A pair's sigmoid is fitted to the pair's own rows. Cells share their sigmoids."""
    data, labels = folds.data, classes.labels

    def score(number: int) -> list[tuple[Array, Array, Array]]:
        training, held_out = folds.split(number)
        (model,) = fit(training, [settings], classes)
        return training.X.sum(_scores_in_use, held_out, data.examples, model)

    with progress.part(0.95):
        parts = [part for fold in folds.each(score, range(folds.n_folds)) for part in fold]
    y, scores, weights = map(np.concatenate, zip(*parts, strict=True))

    def sigmoid(first: int, rows: Array, column: Array) -> tuple[float, float]:
        known = np.abs(column) < CERTAIN
        rows, column = rows[known], column[known]
        if settings.cells and len(np.unique(y[rows])) < 2:  # as if its classes share no cell
            return 1.0, 0.0
        return fit_sigmoid(y[rows] == labels[first], column, weights[rows], data.budget)

    def of_pair(pair: tuple[int, int]) -> tuple[float, float]:
        firsts, seconds = members[pair[0]], members[pair[1]]
        column = np.r_[scores[firsts, pair[1] - 1], scores[seconds, pair[0]]]
        return sigmoid(pair[0], np.r_[firsts, seconds], column)

    with progress.part(0):
        if settings.has_pairs(len(labels)):
            members = [np.flatnonzero(y == label) for label in labels]
            return np.array(parallel.each(of_pair, pairs(len(labels)))).T
        rows = np.arange(len(y))
        return np.array([sigmoid(first, rows, column) for first, column in enumerate(scores.T)]).T


def _scores_in_use(
    X: Stored, held_out: Examples, examples: Examples, model: Model
) -> list[tuple[Array, Array, Array]]:
    """The held-out rows' labels, scores and weights; of pairs, those with the row's class."""
    parts, order = [], model.labels.argsort()
    for rows, (scores,) in scores_in_blocks(X, np.flatnonzero(held_out.row_weights), [model]):
        scores = model.rule.margins(scores)
        if model.one_vs_one:
            owners = order[np.searchsorted(model.labels, examples.y[rows], sorter=order)]
            scores = np.take_along_axis(scores, targets_by_class(len(order))[owners], axis=1)
        parts.append((examples.y[rows], scores, examples.row_weights[rows]))
    return parts


def fit_sigmoid(
    members: Array, scores: Array, weights: Array, budget: float
) -> tuple[float, float]:
    """Platt's targets fall just short of 0 and 1, so each row enters once on either side."""
    known = np.isfinite(scores)  # a fold that lacks the class has no score for it
    members, scores, weights = members[known], scores[known], weights[known]
    n_members, n_others = weights[members].sum(), weights[~members].sum()
    if not n_members or not n_others:
        warn("a class has too few rows to calibrate, so its score is taken as its log-odds")
        return 1.0, 0.0
    targets = np.where(members, (n_members + 1) / (n_members + 2), 1 / (n_others + 2))
    unit = np.abs(scores).max() or 1.0
    X, y = Dense(np.tile(scores / unit, 2)[:, None]), np.repeat([1.0, -1.0], len(scores))
    data = Dataset.of(Table(X, y, np.ones(1, np.int64), (1, 1)), budget)
    data = data.weighted(np.r_[weights * targets, weights * (1 - targets)])
    slope, intercept = Trainer(make_room(data, SIGMOID), SIGMOID).solve([SIGMOID]).weights[:, 0]
    if slope < 0:  # held-out scores say nothing, and must not be read backwards
        share = np.average(targets, weights=weights)
        return 0.0, float(np.log(share / (1 - share)))
    return slope / unit, intercept


def _scored_and_weights(
    X: Matrix, held_out: Examples, examples: Examples, rule: Rule, W: Array
) -> list[tuple[Scored, Array]]:
    scored = Scored.of(rule, *held_out_scores(X, held_out, W))
    return [(scored, examples.row_weights[held_out.row_weights])]

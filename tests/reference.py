"""Data, objectives and optima in plain NumPy and SciPy, sharing no code with the package."""

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

CLASSIFIERS = (0, 1, 2, 3, 4, 5, 6, 7)
REGRESSORS = (11, 12, 13)
ALL_SOLVERS = (*CLASSIFIERS, *REGRESSORS, 21)


def make_data(solver, n=60, d=5, n_classes=2, density=1.0, seed=0):
    """Noisy linear labels. One-class rows lie away from the origin."""
    random = np.random.default_rng(seed)
    X = (random.standard_normal((n, d)) + (solver == 21)) * (random.random((n, d)) < density)
    scores = X @ random.standard_normal((d, n_classes)) / np.sqrt(d * density)
    scores += 0.5 * random.standard_normal(scores.shape)
    return X, scores[:, 0] if solver in REGRESSORS else scores.argmax(axis=1) + 1.0


def write_libsvm(path, X, y):
    with open(path, "w") as file:
        for label, row in zip(y, np.asarray(X, float), strict=True):
            pairs = (f"{j + 1}:{float(row[j])!r}" for j in np.flatnonzero(row))
            print(f"{label:.17g}", *pairs, file=file)


def objective(solver, X, y, labels, W, b=0.0, *, C=1.0, p=0.1, nu=0.5, free_bias=False):
    """Of weights W and intercepts b, which stand for the weights of `-B 1`, or for −ρ."""
    scores, b = X @ W + b, np.atleast_1d(b)
    if solver == 21:
        return 0.5 * np.sum(W**2) + nu * len(scores) * b[0] + np.maximum(-scores, 0).sum()
    penalised = np.r_[W.ravel(), 0 * b if free_bias else b]
    penalty = np.abs(penalised).sum() if solver in (5, 6) else 0.5 * penalised @ penalised
    if solver in REGRESSORS:
        outside = np.maximum(np.abs(scores[:, 0] - y) - p, 0)
        return penalty + C * np.sum(outside if solver == 13 else outside**2)
    own = y[:, None] == np.asarray(labels)
    if solver == 4:
        return penalty + C * np.sum((scores + ~own).max(axis=1) - scores[own])
    margins = np.where(own[:, : W.shape[1]], scores, -scores)
    if solver in (0, 6, 7):
        return penalty + C * np.logaddexp(0, -margins).sum()
    return penalty + C * np.sum(np.maximum(1 - margins, 0) ** (1 if solver == 3 else 2))


def objective_of(model, solver, X, y, **settings):
    W = np.zeros((X.shape[1], model.weights.shape[1]))
    W[model.feature_ids - 1] = model.weights
    return objective(solver, X, y, model.labels, W, model.intercepts, **settings)


def optimum(solver, X, y, *, C=1.0, p=0.1, nu=0.5):
    """By general-purpose optimisers: on the primal if smooth, else as a quadratic programme."""
    X = X.toarray() if sparse.issparse(X) else X
    labels = np.unique(y)
    if solver == 21:
        total = optimize.LinearConstraint(np.ones(len(X)), nu * len(X), nu * len(X))
        return -_quadratic(X, np.zeros(len(X)), 0, 1, total, np.full(len(X), nu))
    if solver == 13:
        return -_quadratic(np.r_[X, -X], np.r_[y - p, -y - p], 0, C)
    if solver == 4:
        own = (y[:, None] == labels).ravel()
        sums = optimize.LinearConstraint(np.kron(np.eye(len(X)), np.ones(len(labels))), 0, 0)
        return -_quadratic(np.kron(X, np.eye(len(labels))), 1.0 * own, -C, C * own, sums)
    if solver in REGRESSORS:
        return _smooth(solver, X, y, C, p)
    signs = [np.where(y == label, 1.0, -1.0) for label in labels[: 1 if len(labels) == 2 else None]]
    if solver == 3:
        return sum(-_quadratic(X * s[:, None], np.ones(len(X)), 0, C) for s in signs)
    return sum(_smooth(solver, X, s, C, p) for s in signs)


def _quadratic(A, linear, low, high, constraint=None, start=None):
    """The least ½‖Aᵀa‖² − linear·a within bounds."""

    def function(a):
        w = A.T @ a
        return 0.5 * w @ w - linear @ a, A @ w - linear

    start = np.zeros(len(A)) if start is None else start
    bounds = optimize.Bounds(low + 0 * start, high + 0 * start)
    if constraint is None:
        return _descend(function, start, bounds)
    options = {"ftol": 1e-13, "maxiter": 2000}
    return optimize.minimize(
        function, start, jac=True, bounds=bounds, constraints=constraint, options=options
    ).fun


def _smooth(solver, X, y, C, p):
    """An L1 penalty is linear in the positive and negative parts of w."""
    is_l1 = solver in (5, 6)
    X = np.c_[X, -X] if is_l1 else X

    def function(w):
        scores = X @ w
        if solver in (0, 6, 7):
            loss, slope = np.logaddexp(0, -y * scores).sum(), -y * expit(-y * scores)
        elif solver in REGRESSORS:
            outside = np.maximum(np.abs(scores - y) - p, 0)
            loss, slope = outside @ outside, 2 * outside * np.sign(scores - y)
        else:
            inside = np.maximum(1 - y * scores, 0)
            loss, slope = inside @ inside, -2 * y * inside
        penalty, pull = (w.sum(), 1) if is_l1 else (0.5 * w @ w, w)
        return penalty + C * loss, pull + C * (X.T @ slope)

    return _descend(function, np.zeros(X.shape[1]), optimize.Bounds(0 if is_l1 else -np.inf))


def _descend(function, start, bounds):
    options = {"ftol": 1e-16, "gtol": 1e-11, "maxiter": 50_000, "maxfun": 100_000}
    result = optimize.minimize(
        function, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    return result.fun

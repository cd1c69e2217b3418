"""One timed fit of a logistic model, as JSON. It also runs under a Python without pylinear.

Arguments: the stem of the saved arrays, the package, the parameters as JSON, and the seconds after
which the fit is stopped (0 for never).
"""

import json
import signal
import sys
import time
import warnings

import numpy as np
from scipy import sparse
from scipy.special import logsumexp


def estimator(package, n_rows, alpha, l1_ratio, **more):
    """skglm and glum average the loss over the rows."""
    if package == "pylinear":
        from pylinear import LogisticRegression
    elif package == "sklearn":
        from sklearn.linear_model import LogisticRegression
    elif package == "glum":
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(
            family="binomial", alpha=alpha / n_rows, l1_ratio=l1_ratio, **more
        )
    else:
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        penalty = penalties.L1_plus_L2(alpha / n_rows, l1_ratio)
        return GeneralizedLinearEstimator(datafits.Logistic(), penalty, solvers.ProxNewton(**more))
    return LogisticRegression(alpha=alpha, l1_ratio=l1_ratio, **more)


def objective(model, X, y, alpha, l1_ratio, **_):
    W = np.atleast_2d(model.coef_)
    scores = X @ W.T + model.intercept_
    scores = np.c_[np.zeros(len(y)), scores] if len(W) == 1 else scores
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
    return loss + alpha * (l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * (W**2).sum())


def main(stem, package, parameters, patience):
    warnings.simplefilter("ignore")
    parameters, X = json.loads(parameters), sparse.load_npz(f"{stem}.npz")
    y = np.unique(np.load(f"{stem}.npy"), return_inverse=True)[1]
    if X.nnz > X.shape[0] * X.shape[1] / 4:
        X = X.toarray()
    elif package in ("skglm", "glum"):
        X = X.tocsc()
    # Imports and skglm's compilation are not timed.
    estimator(package, 300, **parameters | {"alpha": 0.1}).fit(X[:300, :2000], y[:300])
    model, start = estimator(package, len(y), **parameters), time.perf_counter()
    signal.alarm(int(patience))
    model.fit(X, y)
    signal.alarm(0)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, objective(model, X, y, **parameters)]))


if __name__ == "__main__":
    main(*sys.argv[1:])

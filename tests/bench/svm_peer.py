"""An exact Gaussian SVM in a process of its own: svm_peer.py ARRAYS [C GAMMA].

Without C and gamma it is LIBSVM on a grid of 18 points and 5 folds, on every core. With them it is
one fit of Intel's SVM. Prints the figures as JSON; the times leave out start-up and reading.
"""

import json
import sys
import time

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC


def main(path, *given):
    with np.load(path) as arrays:
        X, y, X_test, y_test = (arrays[name] for name in ("X", "y", "X_test", "y_test"))
    if given:
        from sklearnex import svm

        peer = svm.SVC(C=float(given[0]), gamma=float(given[1]), cache_size=4000)
    else:
        grid = {"C": [1, 10, 100], "gamma": 2.0 ** np.arange(-2, 4) / (X.shape[1] * X.var())}
        peer = GridSearchCV(SVC(), grid, cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
    start = time.perf_counter()
    peer.fit(X, y)
    trained = time.perf_counter()
    accuracy = 100 * np.mean(peer.predict(X_test) == y_test)
    figures = [accuracy, trained - start, time.perf_counter() - trained]
    best = getattr(peer, "best_estimator_", peer)
    print(json.dumps({"figures": figures, "best": [float(best.C), float(best.gamma)]}))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""One peer's job in a process of its own: peer.py liblinear|sklearn DATA OPTIONS MODEL."""

import sys
import time


def liblinear(name, options, model):
    """Prints the seconds to solve and save. PYTHONPATH chooses the build."""
    import corpora
    from liblinear import liblinearutil

    X, y = corpora.arrays(name)
    problem = liblinearutil.problem(y, X)
    start = time.perf_counter()
    trained = liblinearutil.train(problem, f"-q {options}")
    if isinstance(trained, liblinearutil.model):
        liblinearutil.save_model(model, trained)
    print(time.perf_counter() - start)


def sklearn(file, options, model):
    """The whole job, with LIBLINEAR's tolerance for the solver."""
    import numpy as np
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    estimator = {
        "-s 0": LogisticRegression(tol=0.01, solver="liblinear"),
        "-s 1": LinearSVC(tol=0.1, dual=True),
        "-s 2": LinearSVC(tol=0.01, dual=False),
        "-s 3": LinearSVC(tol=0.1, loss="hinge"),
    }[options]
    X, y = load_svmlight_file(file, zero_based=False)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    estimator.set_params(fit_intercept=False).fit(X, y)
    np.savez(model, coefficients=estimator.coef_, labels=estimator.classes_)


if __name__ == "__main__":
    {"liblinear": liblinear, "sklearn": sklearn}[sys.argv[1]](*sys.argv[2:])

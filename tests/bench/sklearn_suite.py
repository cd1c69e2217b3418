"""Runs the installed scikit-learn's own tests of its linear models on pylinear's classes.

It prints the count of passes for each class, and the tests that fail. Arguments go to pytest.
"""

import inspect
import re
import sys
from collections import Counter
from functools import cache

import pytest
from sklearn import kernel_approximation, linear_model, svm

import pylinear

CLASSES = {
    "sklearn.linear_model.tests.test_logistic": "LogisticRegression",
    "sklearn.svm.tests.test_svm": "LinearSV[CR]",
    "sklearn.svm.tests.test_sparse": "LinearSV[CR]",
    "sklearn.tests.test_kernel_approximation": "RBFSampler",
}
source_of = cache(inspect.getsource)


class RBFSampler(pylinear.RandomFeatures):
    def __init__(self, *, gamma=1.0, n_components=100, random_state=None):
        super().__init__(gamma=gamma, n_components=n_components, random_state=random_state)


class Counts:
    def __init__(self):
        self.passed, self.failed, self.classes = Counter(), Counter(), {}

    def pytest_collection_modifyitems(self, items):
        """Keep the tests that name the class, in their body or among their parameters."""
        for item in items:
            name, parameters = CLASSES[item.module.__name__], getattr(item, "callspec", None)
            source = source_of(item.function)
            body = source[source.index("def test") :] + repr(parameters and parameters.params)
            if re.search(rf"\b{name}\b", body):
                self.classes[item.nodeid] = name
        items[:] = [item for item in items if item.nodeid in self.classes]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and not report.skipped:
            test = report.nodeid.partition("::")[2].partition("[")[0]
            (self.passed if report.passed else self.failed)[self.classes[report.nodeid], test] += 1


def main():
    linear_model.LogisticRegression = pylinear.LogisticRegression
    svm.LinearSVC, svm.LinearSVR = pylinear.LinearSVC, pylinear.LinearSVR
    kernel_approximation.RBFSampler = RBFSampler
    counts = Counts()
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    place = ["-c", "/dev/null", "-p", "sklearn.conftest", "--noconftest"]
    pytest.main([*options, *place, "--pyargs", *CLASSES, *sys.argv[1:]], [counts])
    for name in dict.fromkeys(CLASSES.values()):
        passed = sum(n for (owner, _), n in counts.passed.items() if owner == name)
        failed = {test: n for (owner, test), n in counts.failed.items() if owner == name}
        print(f"{name}: {passed} of {passed + sum(failed.values())} pass")
        for test, count in failed.items():
            print(f"    {count} of {test}")


if __name__ == "__main__":
    main()

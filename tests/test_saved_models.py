"""Models of every released format must open, whole, with the predictions that they first gave.

Never regenerate these files. A new format version gets a folder of its own.
"""

from pathlib import Path

import numpy as np
import pytest

import pylinear
from pylinear.formats.npz_model import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*/*.npz")), ids=lambda p: p.stem)
def test_a_saved_model_predicts_as_it_did(path, tmp_path):
    X, _ = pylinear.read_libsvm(FIXTURES / "rows")
    pylinear.load(path).save(tmp_path / "again")
    for model in (pylinear.load(path), pylinear.load(tmp_path / "again")):
        expected = np.loadtxt(path.with_suffix(".scores"), skiprows=1, ndmin=2)
        np.testing.assert_allclose(model.predict(X), expected[:, 0], atol=1e-9)
        if expected.shape[1] > 1:
            np.testing.assert_allclose(model.scores(X), expected[:, 1:], atol=1e-4)
        if path.with_suffix(".probabilities").exists():
            expected = np.loadtxt(path.with_suffix(".probabilities"), skiprows=1)
            np.testing.assert_allclose(model.probabilities(X), expected[:, 1:], atol=1e-4)


def test_the_current_format_has_a_model_for_each_mapping():
    saved = (FIXTURES / f"format-{FORMAT_VERSION}").glob("*.npz")
    mappings = {pylinear.load(path).info["mapping"] for path in saved}
    assert mappings == {None, "rff", "orf", "sorf", "nystroem"}

"""A job that runs, but cannot be what its user meant, says so."""

from pathlib import Path


def test_auto_with_folds_says_that_it_saves_no_model(shell):
    shell("head -60 data/loans.csv > few.csv")
    job = "pylinear-train --auto -v 2 --label Status few.csv"
    assert "model.npz is not written" in shell(f"{job} model.npz").stderr
    assert not Path("model.npz").exists()
    assert not shell(job).stderr


def test_an_id_as_the_label_gets_a_warning(shell):
    shell("head -61 data/loans.csv > few.csv")
    assert "'Id' has 60 classes in 60 rows" in shell("pylinear-train --label Id few.csv").stderr
    shell("(cat few.csv; tail -60 few.csv) > twice.csv")
    assert not shell("pylinear-train --label Id twice.csv").stderr

"""Tables: a whole job beside pandas with scikit-learn, and reading beside DuckDB alone."""

import json
import sys

import numpy as np
import pandas as pd
from harness import TRAIN, WORK, header, row, run_tables, timed

RUNS = 3
PIPELINE = """
import pickle, sys
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y, numbers = X.pop("outcome"), list(X.select_dtypes("number"))
columns = ColumnTransformer([
    ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    ("gaps", MissingIndicator(), numbers),
    ("texts", OneHotEncoder(handle_unknown="ignore"), X.columns.difference(numbers)),
])
pipeline = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)
with open(sys.argv[2], "wb") as file:
    pickle.dump(pipeline, file)
"""
READERS = {
    "pylinear": """
from pylinear import parallel
from pylinear.settings import Settings
from pylinear.tables.files import open_table
from pylinear.tables.roles import Roles
from pylinear.workflow.tables import load_table
def read(path):
    with parallel.threads(), open_table(path, ["y"], None, float("inf")) as table:
        load_table(table, Roles("y"), Settings(), None)
""",
    "DuckDB": """
import duckdb
def read(path):
    duckdb.connect().read_csv(path).fetchnumpy()
""",
}
STOPWATCH = """
import sys, time
import duckdb, numpy
start = time.perf_counter()
read(sys.argv[1])
print(time.perf_counter() - start)
"""


def customers(n_rows=1_000_000):
    """Eight columns of numbers, two of them with gaps, and six of text with 3 to 2,000 values."""
    random, table, odds = np.random.default_rng(0), {}, 0
    for place in range(8):
        z = random.standard_normal(n_rows)
        odds += random.normal(0, 0.5) * z
        table[f"number{place}"] = np.round((z + 3) * 10.0 ** (place % 4), 2)
    for name in ("number0", "number5"):
        table[name][random.random(n_rows) < 0.05] = np.nan
    for place, size in enumerate((3, 7, 20, 50, 300, 2000)):
        codes = (size * random.random(n_rows) ** 2).astype(int)
        odds += random.normal(0, 0.5, size)[codes]
        table[f"text{place}"] = np.array([f"kind{code}" for code in range(size)])[codes]
    table["outcome"] = np.where(odds + random.logistic(size=n_rows) > 0, "stays", "leaves")
    return pd.DataFrame(table)


def measurements(n_rows=300_000):
    values = np.random.default_rng(0).uniform(-100, 100, (n_rows, 40)).round(4)
    return pd.DataFrame(values).add_prefix("x").assign(y=(values[:, 0] > 0).astype(int))


def path(make):
    if not (file := WORK / f"{make.__name__}.csv").exists():
        make().to_csv(draft := file.with_suffix(".part"), index=False)
        draft.rename(file)
    return file


def objective(pipeline, file):
    X = pd.read_csv(file)
    signs = np.where(X.pop("outcome") == pipeline.classes_[1], 1, -1)
    losses = np.logaddexp(0, -signs * pipeline.decision_function(X))
    return losses.sum() + (pipeline[-1].coef_ ** 2).sum() / 2


def table_job():
    file, model = path(customers), WORK / "model"
    ours = timed(TRAIN, "--json", "-s", 0, "--label", "outcome", file, model, runs=RUNS)
    theirs = timed(sys.executable, "-c", PIPELINE, file, model)
    values = json.loads(ours.output)["objective"], objective(pd.read_pickle(model), file)
    header("Job", "pylinear", "pandas and scikit-learn", "Speed-up")
    cells = [
        f"{run.seconds:.2f} s, {run.megabytes:.0f} MB, {value:,.0f}"
        for run, value in zip((ours, theirs), values, strict=True)
    ]
    row("customers `-s 0`", *cells, f"{theirs.seconds / ours.seconds:.1f}x")


def table_reading():
    file, cells, seconds = path(measurements), [], []
    commands = [(sys.executable, "-c", code + STOPWATCH, file) for code in READERS.values()]
    turns = [[timed(*command) for command in commands] for _ in range(5)]  # to share any slow spell
    for runs in zip(*turns, strict=True):
        seconds.append(np.median([float(run.output) for run in runs]))
        cells.append(f"{seconds[-1]:.2f} s, {runs[0].megabytes:.0f} MB")
    header("Reading", *READERS, "Ratio")
    row(
        f"measurements, {file.stat().st_size / 1e6:.0f} MB",
        *cells,
        f"{seconds[0] / seconds[1]:.2f}",
    )


if __name__ == "__main__":
    run_tables({table.__name__: table for table in (table_job, table_reading)})

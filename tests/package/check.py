"""Install the package into clean environments outside the checkout, and run the main job there.

Usage: check.py [wheel] [sdist] [git] [oldest]. The wheel is built from the sdist, and `oldest`
installs it beside the lower bound of every dependency.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PYTHON_JOB = """
import importlib.resources, sys, pylinear
X, y = pylinear.read_libsvm(sys.argv[1])
assert (pylinear.train(X, y, solver=4).predict(X) == y).mean() > 0.9
assert importlib.resources.files("pylinear").joinpath("py.typed").is_file()
"""
EXTRAS_JOB = """
import pylinear
from sklearn.utils.estimator_checks import check_estimator
check_estimator(pylinear.LinearSVC())
"""


def run(*command, folder):
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def requirements(kind, built):
    if kind == "git":
        return [f"git+{ROOT.as_uri()}"]
    package = next(built.glob("*.tar.gz" if kind == "sdist" else "*.whl"))
    if kind != "oldest":
        return [package]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return [package, *(name.replace(">=", "==") for group in groups for name in group)]


def check(kind, built, folder):
    scripts, data = folder / "bin", ROOT / "data/pendigits"
    run(sys.executable, "-m", "venv", folder, folder=built)
    run(scripts / "pip", "install", *requirements(kind, built), folder=folder)
    run(scripts / "pylinear-train", "--orf", data, "model.npz", folder=folder)
    line = run(scripts / "pylinear-predict", f"{data}.t", "model.npz", "out", folder=folder)
    if not re.fullmatch(r"Accuracy = 9[78]\.\d+% \(\d+/3498\)\n", line):
        sys.exit(f"{kind}: predict printed {line!r}")
    run(scripts / "python", "-c", PYTHON_JOB, data, folder=folder)
    if kind == "oldest":
        run(scripts / "python", "-c", EXTRAS_JOB, folder=folder)
        run(scripts / "pylinear", "plot", data, "model.npz", "p.png", folder=folder)
        run(scripts / "pylinear-train", "--cluster", "local:2", data, folder=folder)
    print(f"{kind}: {line}", end="")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch)
        run(sys.executable, "-m", "build", "--outdir", built, ROOT, folder=built)
        for kind in sys.argv[1:] or ["wheel"]:
            check(kind, built, built / kind)


if __name__ == "__main__":
    main()

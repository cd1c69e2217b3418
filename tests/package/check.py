"""Install the package into clean environments outside the checkout, and run the main job there.

Usage: check.py [wheel] [sdist] [git] [oldest]. The wheel is built from the sdist, and `oldest`
installs it beside the lower bound of every dependency.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

EXTRAS_JOB = """
import pylinear
from sklearn.utils.estimator_checks import check_estimator
check_estimator(pylinear.LinearSVC())
"""


def run(*command, folder, **variables):
    words = [str(word) for word in command]
    environment = os.environ | variables
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder, **variables):
    """Put the sdist into `folder`, and the wheel that is built from it."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, folder=folder, **variables)
    return next(folder.glob("*.whl"))


def install(venv, *packages):
    run(sys.executable, "-m", "venv", venv, folder=venv.parent)
    run(venv / "bin/pip", "install", *packages, folder=venv)


def smoke(venv, **variables):
    """PATH holds only the environment's own commands, so there is no compiler to be found."""
    script = Path(__file__).with_name("smoke.py").resolve()
    return run(venv / "bin/python", script, folder=venv, PATH=str(venv / "bin"), **variables)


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
    install(folder, *requirements(kind, built))
    line = smoke(folder)
    if kind == "oldest":
        run(scripts / "python", "-c", EXTRAS_JOB, folder=folder)
        run(scripts / "pylinear", "plot", data, "model.npz", "p.png", folder=folder)
        run(scripts / "pylinear-train", "--cluster", "local:2", data, folder=folder)
    print(f"{kind}: {line}", end="")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        build(built := Path(scratch))
        for kind in sys.argv[1:] or ["wheel"]:
            check(kind, built, built / kind)


if __name__ == "__main__":
    main()

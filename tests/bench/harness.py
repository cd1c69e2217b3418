"""What the benchmarks share: the work folder, timed commands and Markdown tables."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "bench"
SCRIPTS = Path(sys.executable).parent
TRAIN, PREDICT = SCRIPTS / "pylinear-train", SCRIPTS / "pylinear-predict"
PATIENCE = 30  # seconds, after which a slow peer is stopped
CORES = os.process_cpu_count()

sys.path.insert(0, str(ROOT / "tests"))  # for `reference`
WORK.mkdir(parents=True, exist_ok=True)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def debian(path, package):
    if not Path(path).exists():
        sys.exit(f"The benchmark needs {path}: sudo apt install {package}")
    return Path(path)


def from_pypi(requirement):
    """A folder that holds this package alone."""
    folder = WORK / requirement.partition("==")[0]
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, requirement], check=True)
    return folder


def timed(*command, runs=1, check=True, **environment):
    """The median run. GNU time measures the peak, since a fork of this process would inflate it."""
    meter = [debian("/usr/bin/time", "time"), "-f", "%M", "-o", WORK / "peak"]
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(
            [str(word) for word in (*meter, *command)],
            capture_output=True,
            text=True,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )
        seconds = time.perf_counter() - start
        if check and done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        results.append(
            Run(seconds, int((WORK / "peak").read_text().split()[-1]) / 1024, done.stdout)
        )
    return sorted(results)[runs // 2]


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_tables(tables):
    """Print the tables that the command line names, or all."""
    for name in sys.argv[1:] or tables:
        tables[name]()

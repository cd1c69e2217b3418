"""Large inputs: scale.py [growth] [streamed] [cluster]. It takes 4 GB of disk while it runs."""

import json
import pickle
import shutil

import corpora
from harness import PREDICT, TRAIN, WORK, header, row, run_tables, timed

from pylinear import parallel
from pylinear.backends import cluster as clusters
from pylinear.settings import Settings
from pylinear.workflow.loading import load_onto
from pylinear.workflow.training import train

BIG, MODEL = WORK / "big", WORK / "model"


def repeat(name, copies):
    with open(BIG, "wb") as big:
        for _ in range(copies):
            with open(corpora.path(name), "rb") as file:
                shutil.copyfileobj(file, big)


def report(title, *options):
    run = timed(TRAIN, "--json", *options, BIG, MODEL)
    row(
        title,
        f"{run.seconds:.1f} s",
        f"{run.megabytes:.0f} MB",
        f"{json.loads(run.output)['objective']:,.0f}",
    )


def growth():
    """C falls as the copies rise, so that every size has the same optimum."""
    header("Job", "Time", "Peak memory", "Objective")
    for copies in (1, 10):
        repeat("fashion", copies)
        size = f"{BIG.stat().st_size / 1e9:.1f} GB"
        report(f"train, {size}", "-s", 2, "-c", 1 / copies)
        run = timed(PREDICT, BIG, MODEL, WORK / "out")
        row(f"predict, {size}", f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB", "")
    report(f"train, {size}, `--memory 500M`", "-s", 2, "-c", 1 / copies, "--memory", "500M")
    BIG.unlink()


def streamed():
    header("Job", "In memory", "`--memory`", "Streamed", "Ratio")
    for name, options, budget in (
        ("documents", "-s 1", "100M"),
        ("documents", "-s 6", "100M"),
        ("fashion", "-s 2 --orf --components 2048", "500M"),
    ):
        words = ["-q", *options.split(), corpora.path(name), MODEL]
        runs = timed(TRAIN, *words), timed(TRAIN, "--memory", budget, *words)
        whole, parted = (f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)
        ratio = runs[1].seconds / runs[0].seconds
        row(f"{name} `{options}`", whole, budget, parted, f"{ratio:.1f}")


def cluster():
    header("Job", "Time", "Peak memory of one process", "Objective")
    repeat("fashion", 10)
    report("3 GB, `-s 2 -m 2`", "-s", 2, "-m", 2)
    report("3 GB, `-s 2 --cluster local:2`", "-s", 2, "--cluster", "local:2")
    repeat("fashion", 1)
    _traffic(Settings(2))
    BIG.unlink()


def _traffic(settings):
    """Count what crosses between the client and one worker."""
    counts = {"round trips": 0, "bytes out": 0, "bytes back": 0}
    submit, gather = clusters.Cluster.submit, clusters.Cluster.gather

    def counting_submit(self, function, arguments):
        plain = [a for a in arguments if not isinstance(a, clusters.Remote)]
        counts["bytes out"] += len(pickle.dumps(plain))
        return submit(self, function, arguments)

    def counting_gather(self, futures):
        results = gather(self, futures)
        counts["round trips"] += 1
        counts["bytes back"] += len(pickle.dumps(results[0]))
        return results

    with parallel.threads(), clusters.connect("local:2", None) as connected:
        data = load_onto(connected, str(BIG), settings)
        clusters.Cluster.submit, clusters.Cluster.gather = counting_submit, counting_gather
        steps = train(data, settings).training["iterations"]
    header(f"For each worker, over {steps} Newton steps", "In all", "Per step")
    for name, count in counts.items():
        row(name, f"{count:,}", f"{count / steps:,.0f}")


if __name__ == "__main__":
    run_tables({table.__name__: table for table in (growth, streamed, cluster)})

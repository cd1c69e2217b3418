"""Draw the README's pictures with the commands themselves."""

import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.datasets import dump_svmlight_file, make_blobs, make_moons

BLOBS = make_blobs(80, centers=[(-1, -1), (1.2, 1)], cluster_std=0.8, random_state=3)
MOONS = make_moons(200, noise=0.17, random_state=0)
PICTURES = {
    "small-c": (BLOBS, "-s 3 -B 1 -R -c 0.03"),
    "large-c": (BLOBS, "-s 3 -B 1 -R -c 100"),
    "linear": (MOONS, "-s 3 -B 1 -R -c 10"),
    "mapped": (MOONS, "-s 3 -B 1 -R -c 10 --orf"),
}

with tempfile.TemporaryDirectory() as folder:
    for name, ((X, y), options) in PICTURES.items():
        dump_svmlight_file(X, y, f"{folder}/data", zero_based=False)
        picture = Path(__file__).resolve().with_name(f"{name}.png")
        for words in (
            ["train", "-q", *options.split(), "data"],
            ["plot", "data", "data.model", picture],
        ):
            subprocess.run([sys.executable, "-m", "pylinear", *words], cwd=folder, check=True)

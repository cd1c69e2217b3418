import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from pylinear.parallel import threads

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def two_threads():
    with threads(2):
        yield


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command line in an empty folder that has the project's `data`."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("PYLINEAR_FORMAT", raising=False)

    def run(line, status=0):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", line],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run

"""Build the loops that read and print with AddressSanitizer, and run drive.py on them.

Needs GCC on Linux. A run is repeatable from its seed, and the input that it failed on stays in
build/fuzz/cases.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "fuzz"
SANITIZED = ("parsing", "rounding", "sorting", "numbering", "printing")
FLAGS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build():
    """Copy the package as it is built, then replace the loops under test."""
    shutil.rmtree(BUILD, ignore_errors=True)
    shutil.copytree(ROOT / "pylinear", BUILD / "pylinear")
    include, suffix = sysconfig.get_path("include"), sysconfig.get_config_var("EXT_SUFFIX")
    for name in SANITIZED:
        stem = f"pylinear/_loops/{name}"
        for command in (
            [sys.executable, "-m", "cython", "-3", "-I", ".", f"{stem}.py"],
            ["gcc", "-shared", "-fPIC", *FLAGS, f"-I{include}", f"{stem}.c", "-o", stem + suffix],
        ):
            subprocess.run(command, cwd=BUILD, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    build()
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    environment = os.environ | {
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",  # Python keeps much of its memory to the end
        "PYTHONMALLOC": "malloc",  # its own pools would hide an overrun
        "PYTHONPATH": f"{BUILD}:{ROOT / 'tests' / 'formats'}",
    }
    driver = Path(__file__).with_name("drive.py")
    arguments = [str(BUILD / "cases"), str(options.seconds), str(options.seed)]
    return subprocess.run([sys.executable, driver, *arguments], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())

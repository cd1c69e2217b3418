"""Lists the compiled loops: each module of pylinear/_loops that has a stub."""

from pathlib import Path

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(f"pylinear._loops.{stub.stem}", [stub.with_suffix(".py").as_posix()])
        for stub in sorted(Path("pylinear/_loops").glob("*.pyi"))
    ]
)

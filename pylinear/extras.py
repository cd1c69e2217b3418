"""Optional dependencies."""

from importlib.util import find_spec

from pylinear.errors import PylinearError

MODULES = {"plot": "matplotlib", "dask": "distributed", "sklearn": "sklearn"}


def require(extra: str, feature: str, error: type[Exception] = PylinearError) -> None:
    if find_spec(MODULES[extra]) is None:
        raise error(
            f"{feature} needs {MODULES[extra]}; install pylinear with its `{extra}` extra, "
            f"as in `pip install '.[{extra}]'` in a clone"
        )

"""Keeps BLAS to one thread while pylinear works, and gives its threads back afterwards."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock, get_ident
from typing import Any

lazy import threadpoolctl

# An OpenBLAS that is built on OpenMP heeds only OMP_NUM_THREADS.
THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)

type _Originals = list[tuple[Any, int]]  # libraries, each with the thread count that it had

_loaded_serially = False
_lock = RLock()
_callers: list[int] = []  # the threads that are inside `serial`, once for each time they entered
_process_wide: _Originals = []


def load_serially() -> None:
    """Keep BLAS from starting a pool at all, which is quicker than limiting one afterwards."""
    global _loaded_serially
    if "numpy" not in sys.modules:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
        _loaded_serially = True


@contextmanager
def serial() -> Iterator[None]:
    """Run the BLAS calls of this thread on this thread alone.

    Some libraries have a limit for each thread, so every thread that computes must enter. The
    others have one limit for the process, which the last thread to leave restores.
    """
    if _loaded_serially:
        yield
        return
    per_thread: _Originals = []
    _callers.append(get_ident())
    try:
        with _lock:
            for library in threadpoolctl.get_cached_controller().lib_controllers:
                if library.user_api == "blas" and (count := library.num_threads) != 1:
                    _set_threads(library, 1)
                    if library.num_threads == 1:  # not so while the program holds a limit itself
                        originals = per_thread if _is_per_thread(library) else _process_wide
                        originals.append((library, count))
        yield
    finally:
        with _lock:
            _callers.remove(get_ident())
            _restore(per_thread)
            if not _callers:
                _restore(_process_wide)


def _is_per_thread(library: Any) -> bool:
    name: str = library.internal_api
    return name == "mkl" or (name == "openblas" and library.threading_layer == "openmp")


def _restore(originals: _Originals) -> None:
    for library, count in originals:
        _set_threads(library, count)
    originals.clear()


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Until this call, threadpoolctl ignores every other thread that sets OpenBLAS's limit.
    threadpoolctl.OpenBLASController.clear_controlling_thread()


def _forget_other_threads() -> None:
    """Only the thread that forked lives on in the child, so the others' jobs are over there."""
    _callers[:] = [thread for thread in _callers if thread == get_ident()]
    if not _callers:
        _restore(_process_wide)
    _lock.release()


# A fork waits for the lock, since a child would inherit it held by a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )

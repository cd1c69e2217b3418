"""BLAS's threads in a program that has threads, forks and BLAS calls of its own."""

import subprocess
import sys
from textwrap import dedent

PRELUDE = """
import os, signal, sys, threading
from pylinear import cgroups, parallel
os.process_cpu_count, cgroups.cpu_quota = lambda: 2, lambda: 2

def counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

def start_job():
    '''Returns the function that ends it. Its thread lives on, as a server's would.'''
    step = threading.Barrier(2)
    def job():
        with parallel.threads():
            step.wait(), step.wait()
        step.wait(), step.wait()
    threading.Thread(target=job, daemon=True).start()
    step.wait()
    return lambda: (step.wait(), step.wait())

def in_a_fork(check):
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(0 if check() else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
THREE_BLAS_THREADS = """
import numpy, threadpoolctl
threadpoolctl.threadpool_limits(3)
threadpoolctl.OpenBLASController.clear_controlling_thread()
"""
# What threadpoolctl sees of an OpenBLAS that is built on OpenMP: a limit for each thread.
OPENMP_BLAS = """
static _Thread_local int limit = 3;
int openblas_get_parallel(void) { return 2; }
int openblas_get_num_threads(void) { return limit; }
int omp_get_max_threads(void) { return limit; }
void omp_set_num_threads(int count) { limit = count; }
"""


def run(program, *arguments, setup=THREE_BLAS_THREADS):
    command = [sys.executable, "-c", PRELUDE + setup + dedent(program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_overlapping_jobs_give_blas_its_threads_back():
    run("""
        end_first, end_second = start_job(), start_job()
        end_first()
        assert counts() == {1}
        end_second()
        assert counts() == {3}
        with threadpoolctl.threadpool_limits(2):
            assert counts() == {2}
    """)


def test_a_blas_that_is_loaded_after_the_first_job_is_limited():
    run("""
        start_job()()
        import scipy.linalg
        threadpoolctl.threadpool_limits(3)
        with parallel.threads():
            assert counts() == {1}
    """)


def test_an_openmp_blas_is_limited_on_every_thread(tmp_path):
    library = tmp_path / "libopenblas.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=OPENMP_BLAS, text=True, check=True)
    program = """
        limit, both = ctypes.CDLL(sys.argv[1]).omp_get_max_threads, threading.Barrier(2)
        end_other = start_job()
        with parallel.threads(2):
            assert limit() == 1
            assert parallel.each(lambda _: (both.wait(30), limit())[1], range(2)) == [1, 1]
            assert parallel.interruptible(limit) == 1
        assert limit() == 3
        end_other()
    """
    run(program, library, setup="import ctypes, threadpoolctl\n")


def test_a_child_forked_during_a_job_has_its_blas_threads():
    run("""
        start_job()
        in_a_fork(lambda: counts() == {3})
    """)


def test_a_fork_while_another_thread_starts_a_job_does_not_deadlock():
    run("""
        import time
        inside, set_threads = threading.Event(), threadpoolctl.OpenBLASController.set_num_threads
        def slowly(library, count):
            if not inside.is_set():
                inside.set()
                time.sleep(0.2)
            set_threads(library, count)
        threadpoolctl.OpenBLASController.set_num_threads = slowly
        threading.Thread(target=start_job, daemon=True).start()
        inside.wait()
        def job():
            with parallel.threads(2):
                return parallel.each(abs, [-1, -2]) == [1, 2]
        in_a_fork(job)
    """)

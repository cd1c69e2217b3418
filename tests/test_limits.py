"""Memory and cores under control groups, laid out as the kernel's documentation shows them."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from pylinear import cgroups, memory, parallel

MB = 1 << 20
NO_LIMIT_IN_VERSION_1 = 9223372036854771712


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Makes a machine of 64 cores from the process's groups, their mounts and their files."""
    top = tmp_path / "a mount"

    def lay_out(membership="0::/", mounts=(("/", "", "cgroup2 cgroup2 rw"),), files=None):
        escaped = str(top).replace(" ", "\\040")
        lines = [f"3 2 0:9 {root} {escaped}/{at} rw shared:4 - {kind}" for root, at, kind in mounts]
        (tmp_path / "mountinfo").write_text("\n".join(["1 0 8:1 / / rw - ext4 sda rw", *lines]))
        (tmp_path / "cgroup").write_text(membership + "\n")
        for name, text in (files or {}).items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")
        forget()

    def forget():
        cgroups._groups.cache_clear()
        cgroups.cpu_quota.cache_clear()

    monkeypatch.setattr(cgroups, "PROC", str(tmp_path))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield lay_out
    forget()


def count_for(requested):
    with parallel.threads(requested):
        return parallel.thread_count()


def test_slurm_limits_the_job_above_the_task(system):
    files = {
        "slurm/memory.max": 900 * MB,
        "slurm/job/memory.max": 300 * MB,
        "slurm/job/memory.stat": f"anon {40 * MB}\nfile {200 * MB}\nshmem {10 * MB}",
        "slurm/job/cpu.max": "250000 100000",
        "slurm/job/task/memory.max": "max",
        "slurm/job/task/cpu.max": "max 100000",
        "slurm/other/memory.max": 20 * MB,
    }
    system("0::/slurm/job/task", files=files)
    assert memory.available() == 250 * MB
    assert count_for(None) == count_for(8) == 3


def test_systemd_throttles_at_memory_high(system):
    system("0::/a:b.scope", files={"a:b.scope/memory.high": 99 * MB, "a:b.scope/memory.max": "max"})
    assert memory.available() == 99 * MB


def test_version_1_in_a_container_that_sees_only_its_own_group(system):
    mounts = [
        ("/docker/c1", "mem", "cgroup cgroup rw,memory"),
        ("/docker/c1", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"),
        ("/", "unified", "cgroup2 cgroup2 rw"),
    ]
    files = {
        "mem/memory.limit_in_bytes": NO_LIMIT_IN_VERSION_1,
        "mem/memory.stat": f"shmem 5\nhierarchical_memory_limit {200 * MB}\ntotal_rss {30 * MB}",
        "cpu,cpuacct/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 20000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
    }
    system("4:memory:/docker/c1\n3:cpu,cpuacct:/docker/c1/job\n0::/", mounts, files)
    assert memory.available() == 170 * MB
    assert count_for(None) == 1


@pytest.mark.parametrize("membership", ["0::/../elsewhere", "1:name=systemd:/"])
def test_the_limits_of_a_group_that_is_not_ours_do_not_count(system, membership):
    system(membership, files={"memory.max": 20 * MB, "cpu.max": "1000 100000"})
    assert memory.available() > 20 * MB
    assert count_for(None) == 64


@pytest.mark.parametrize(
    ("value", "default"), [("3", 3), ("4,2", 4), ("99", 64), ("0", 64), ("", 64), ("x", 64)]
)
def test_omp_num_threads_sets_the_default_and_not_a_limit(system, monkeypatch, value, default):
    system()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (count_for(None), count_for(8)) == (default, 8)


def test_a_command_reads_omp_num_threads_before_it_sets_it_for_blas():
    program = """if True:
        import os
        from pylinear import cgroups, parallel
        os.process_cpu_count, cgroups.cpu_quota = lambda: 64, lambda: 64
        parallel.load_blas_serially()
        assert (parallel.usable_cores(), os.environ["OMP_NUM_THREADS"]) == (3, "1")"""
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_other_systems_are_asked_for_their_free_memory(monkeypatch, platform):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=77 * MB))
    monkeypatch.setattr(sys, "platform", platform)
    assert memory.available() == 77 * MB

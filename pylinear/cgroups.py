"""The limits that Linux's control groups put on this process.

A container, SLURM or systemd may set a limit on any group above the process's own, and the tightest
one holds. psutil reads no cgroups, and Dask and loky read only one level, so the files of both
versions are read here, as the kernel's Documentation/admin-guide/cgroup-v1 and -v2 describe them.
"""

import math
import os
import re
from collections.abc import Iterator
from functools import cache

PROC = "/proc/self"


def free_memory() -> float:
    """Bytes left under the tightest limit. Cached files count as free, as the kernel drops them."""
    free = math.inf
    for group in _groups("memory"):
        words = _words(f"{group}/memory.stat")
        statistics = dict(zip(words[::2], words[1::2], strict=True))
        # Past memory.high, the kernel throttles a process almost to a halt.
        limits = [
            *_words(f"{group}/memory.max"),
            *_words(f"{group}/memory.high"),
            *_words(f"{group}/memory.limit_in_bytes"),
            statistics.get("hierarchical_memory_limit", "max"),  # version 1: of hidden groups too
        ]
        used = ("total_rss", "total_shmem") if "total_rss" in statistics else ("anon", "shmem")
        limit = min((int(word) for word in limits if word.isdecimal()), default=math.inf)
        free = min(free, limit - sum(int(statistics.get(name, 0)) for name in used))
    return free


@cache
def cpu_quota() -> float:
    """How many cores' worth of time the tightest quota grants."""
    cores = math.inf
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [word for name in names for word in _words(f"{group}/{name}")]:
            case [quota, period] if quota.isdecimal():  # no quota is "max" or -1
                cores = min(cores, int(quota) / int(period))
    return cores


@cache
def _groups(controller: str) -> list[str]:
    """The directories of the process's group and of every visible group above it."""
    paths = {
        name: path
        for _, names, path in (line.split(":", 2) for line in _text(f"{PROC}/cgroup").splitlines())
        for name in names.split(",")
    }
    name = controller if controller in paths else ""  # version 2 has one hierarchy, with no name
    groups = []
    for root, mount_point in _mounts(name) if name in paths else ():
        steps = [step for step in paths[name].split("/") if step]
        hidden = [step for step in root.split("/") if step]
        if steps[: len(hidden)] == hidden and ".." not in steps:
            visible = steps[len(hidden) :]
            groups += [os.path.join(mount_point, *visible[:n]) for n in range(len(visible) + 1)]
    return groups


def _mounts(hierarchy: str) -> Iterator[tuple[str, str]]:
    """The topmost group that each mount shows, and where it shows it (proc_pid_mountinfo(5))."""
    for line in _text(f"{PROC}/mountinfo").splitlines():
        if " - cgroup" in line:
            mount, file_system = (half.split(" ") for half in line.split(" - ", 1))
            names = [""] if file_system[0] == "cgroup2" else file_system[-1].split(",")
            if hierarchy in names:
                yield _unescaped(mount[3]), _unescaped(mount[4])


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _words(path: str) -> list[str]:
    return _text(path).split()


def _text(path: str) -> str:
    """Empty if there is no such file, as for the other version's, or on another system."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""

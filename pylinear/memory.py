"""How much memory a job may use."""

import math
import os
import re
from contextlib import suppress
from functools import cache

from pylinear.errors import PylinearError

UNITS = "KMGT"
MIN_BUDGET = 16 << 20
MAX_KEPT_BLOCK = 24 << 20
# Limit and use of this process's container, under cgroup versions 2 and 1.
CGROUP_FILES = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


def available() -> float:
    """Bytes that the machine, the container and `ulimit -v` all leave free."""
    limits = [math.inf]
    with suppress(OSError, LookupError):
        limits.append(1024 * _field("/proc/meminfo", "MemAvailable"))
    for limit, statistics, used in CGROUP_FILES:
        with suppress(OSError, LookupError):
            total = _field(f"/sys/fs/cgroup/{limit}", "")
            limits.append(total - _field(f"/sys/fs/cgroup/{statistics}", used))
    with suppress(OSError, LookupError):
        address_space = _field("/proc/self/limits", "Max address space")
        limits.append(0.7 * (address_space - 1024 * _field("/proc/self/status", "VmSize")))
    if len(limits) == 1:
        limits.append(_half_of_physical())
    return max(min(limits), MIN_BUDGET)


@cache
def keep_freed_blocks() -> None:
    """Stop glibc from returning each freed array to the system, only to fault it in again.

    It raises its thresholds for that to the largest block that it has seen freed (mallopt(3)).
    """
    bytes(MAX_KEPT_BLOCK)


def parse_size(text: str) -> int:
    """Bytes, from such as `500M` or `1.5G`; units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(?:I?B)?", text.upper())
    if not match:
        raise PylinearError(f"{text!r} is not a size such as 500M or 8G")
    return int(float(match[1]) * 1024 ** (UNITS.find(match[2]) + 1 if match[2] else 0))


def describe(size: float) -> str:
    power = min(max(int(math.log(max(size, 1), 1024)), 1), len(UNITS))
    return f"{size / 1024**power:.1f} {UNITS[power - 1]}B"


def _field(path: str, name: str) -> int:
    """The number after `name` in a kernel's table; LookupError if it says "max" or "unlimited"."""
    with open(path) as table:
        value = f"\n{table.read()}".split(f"\n{name}")[1].lstrip(":").split()[0]
    if not value.isdecimal():
        raise LookupError(name)
    return int(value)


def _half_of_physical() -> float:
    if not hasattr(os, "sysconf"):
        return 1 << 40  # Windows: only --memory makes a job stream
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2

"""How much memory a job may use."""

import math
import os
import re
import sys
from contextlib import suppress
from functools import cache

lazy import psutil

from pylinear import cgroups
from pylinear.errors import PylinearError

UNITS = "KMGT"
MIN_BUDGET = 16 << 20
MAX_KEPT_BLOCK = 24 << 20
ADDRESS_SPACE_SHARE = 0.7  # of `ulimit -v`; threads reserve addresses that they never use


def available() -> float:
    """Bytes that the machine, the control groups and `ulimit -v` all leave free."""
    if sys.platform != "linux":
        return max(psutil.virtual_memory().available, MIN_BUDGET)
    # Linux's tables are read directly, as importing psutil would slow a small job by a tenth.
    limits = [cgroups.free_memory()]
    with suppress(OSError, LookupError):
        limits.append(1024 * _field("/proc/meminfo", "MemAvailable"))
    with suppress(OSError, LookupError):
        unused = _field("/proc/self/limits", "Max address space")
        unused -= 1024 * _field("/proc/self/status", "VmSize")
        limits.append(ADDRESS_SPACE_SHARE * unused)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")  # known without /proc
    return max(min(physical, *limits), MIN_BUDGET)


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
    """The number after `name` in a kernel's table; LookupError if it says "unlimited"."""
    with open(path) as table:
        value = f"\n{table.read()}".split(f"\n{name}")[1].lstrip(":").split()[0]
    if not value.isdecimal():
        raise LookupError(name)
    return int(value)

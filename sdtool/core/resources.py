"""How many cores and how much memory this process may use."""

import os
import re
from pathlib import Path

from sdtool.core.errors import UsageError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNITS = {"": 1, "K": KIB, "M": MIB, "G": GIB, "T": 1 << 40}
UNALLOCATED_MEMORY = 4 * GIB
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match or not float(match[1]):
        raise UsageError(f"{text!r} is not a size such as 500M or 4G")
    return int(float(match[1]) * UNITS[match[2]])


def describe_bytes(size: float) -> str:
    unit = max((name for name in UNITS if UNITS[name] <= max(size, 1)), key=UNITS.__getitem__)
    return f"{size / UNITS[unit]:.1f}{unit}" if unit else f"{size:.0f} bytes"


def _count(variable: str) -> int:
    """A positive whole number from the environment, or 0. OpenMP allows a list: "4,2"."""
    value = os.environ.get(variable, "").split(",")[0].strip()
    return int(value) if value.isdecimal() else 0


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _count("OMP_NUM_THREADS") or _count("SLURM_CPUS_PER_TASK") or cores or 1


def default_memory() -> int:
    """Three quarters of a job's allocation; otherwise half of the machine, up to 4G."""
    per_cpu = _count("SLURM_MEM_PER_CPU") * (_count("SLURM_CPUS_PER_TASK") or 1)
    if allocated := _count("SLURM_MEM_PER_NODE") or per_cpu:
        return allocated * MIB * 3 // 4
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if CGROUP_LIMIT.exists() and (limit := CGROUP_LIMIT.read_text().strip()).isdecimal():
        installed = min(installed, int(limit))
    return min(installed // 2, UNALLOCATED_MEMORY)

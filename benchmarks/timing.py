"""Timing helpers for the speed table. Setting CPU affinity needs Linux."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

EARMARK = [sys.executable, "-m", "earmark"]


class Row(NamedTuple):
    """A row of the table. `is_met` is None if there is no target."""

    workload: str
    measurement: str
    target: str = ""
    is_met: bool | None = None


def make_speedup_row(workload, peer_name, peer_seconds, own_seconds, *, min_speedup):
    """A row whose target is to be `min_speedup` times as fast as a peer."""
    speedup = peer_seconds / own_seconds
    times = f"{_format_seconds(own_seconds)} against {_format_seconds(peer_seconds)}"
    measurement = f"{speedup:.2f}x {peer_name} ({times})"
    return Row(workload, measurement, f"{min_speedup:g}x", speedup >= min_speedup)


def _format_seconds(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def time_call(function, *arguments, **options):
    """The wall-clock seconds of one call."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def time_interleaved(*functions, rounds=3):
    """The minimum seconds of each function. Every round calls each function once."""
    timings = [[time_call(function) for function in functions] for _ in range(rounds)]
    return [min(seconds) for seconds in zip(*timings, strict=True)]


@contextmanager
def limit_cores(core_count):
    """Restrict this process, and children that it starts meanwhile, to `core_count` cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run_command(*command, **options):
    """Run a command, and raise `CalledProcessError` if it fails."""
    arguments = list(map(str, command))
    return subprocess.run(arguments, check=True, capture_output=True, text=True, **options)


def measure_time_and_memory(*command):
    """A command's wall-clock seconds, and the peak resident megabytes of its process tree."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak_bytes / 1e6

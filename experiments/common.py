"""What the benchmarks share: the data, the clock and the report."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from esrjax.parallel import cores

RESULTS = Path(__file__).parent / "results"


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "data", type=Path, help="the folder of data sets: see docs/benchmarks.md"
    )
    RESULTS.mkdir(exist_ok=True)
    return arguments


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Run each part of a benchmark, or those that the command line names, on the data folder."""
    named, arguments = {part.__name__: part for part in parts}, parser(description)
    arguments.add_argument("--parts", nargs="+", default=list(named), choices=list(named))
    options = arguments.parse_args()
    print(hardware())
    for name in options.parts:
        named[name](options.data)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {cores()} cores"


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def race(jobs: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """Each job's median time after a warm-up. They take turns, so that noise hits all alike."""
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds + 1)]
    return dict(zip(jobs, np.median(times[1:], axis=0).tolist()))


def cold_command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of an `esrjax` command with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "esrjax", *map(str, arguments)],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"esrjax {arguments[0]} failed")
        return time.perf_counter() - began, usage.ru_maxrss / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)

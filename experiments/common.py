"""What the experiments share: the data, the clock and the report."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tiny_data

import esrjax
from esrjax._base.threads import cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = Path(__file__).parent / "results"
_TINY = {
    "stages": 2,
    "ferns_per_stage": 4,
    "probes": 32,
    "box_pixels": 32,
    "least_images": 0,
    "least_samples": 0,
    "shrinkage": 10.0,
    "detector": False,
    "folds": 0,
    "rarity": 0.0,
}


@dataclass(frozen=True)
class Setup:
    """Where the data sets are and where plots go. A `tiny` run only shows that the code works."""

    data: Path
    out: Path
    tiny: bool

    def either[T](self, full: T, tiny: T) -> T:
        return tiny if self.tiny else full

    def faces(self, part: str) -> esrjax.Dataset:
        return esrjax.load_dataset(self.data / "300w" / part)

    def config(self, preset: str, **changes: object) -> esrjax.Config:
        return esrjax.Config.preset(preset, **self.either({}, _TINY) | changes)


def parser(description: str | None, *, tiny: bool = False) -> argparse.ArgumentParser:
    """With `tiny`, the option of that name can take the data folder's place."""
    arguments = argparse.ArgumentParser(description=description)
    source = arguments.add_mutually_exclusive_group(required=True)
    source.add_argument("data", type=Path, nargs="?", help="the data: see docs/benchmarks.md")
    if tiny:
        source.add_argument("--tiny", action="store_true", help="run small, on generated data")
    RESULTS.mkdir(exist_ok=True)
    return arguments


def run_parts(description: str | None, *parts: Callable[[Setup], None], tiny: bool = False) -> None:
    """Run each part of an experiment, or those that the command line names."""
    named, arguments = {part.__name__: part for part in parts}, parser(description, tiny=tiny)
    arguments.add_argument("--parts", nargs="+", default=list(named), choices=list(named))
    arguments.add_argument("--out", type=Path, default=RESULTS, help="the folder for plots")
    options = arguments.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or tiny_data.write(Path(scratch))
        for name in options.parts:
            print(f"\n## {name}", flush=True)
            named[name](Setup(data, options.out, tiny=options.data is None))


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


def caches_in(folder: Path) -> dict[str, str]:
    """The environment of a process that keeps its caches there, and Python's as users' does."""
    caches = {"JAX_COMPILATION_CACHE_DIR": str(folder / "jax"), "XDG_CACHE_HOME": str(folder)}
    return os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}


def run_process(*arguments: object, cache: Path, quiet: bool = False) -> tuple[float, float]:
    """The seconds and peak gigabytes of Python with these arguments and this folder of caches."""
    began, stream = time.perf_counter(), subprocess.DEVNULL if quiet else None
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=caches_in(cache),
        stdout=stream,
        stderr=stream,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {process.args[:6]}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


def cold_command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of an `esrjax` command that finds nothing compiled."""
    with tempfile.TemporaryDirectory() as cache:
        return run_process("-m", "esrjax", *arguments, cache=Path(cache))


def shown_time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def save_plot(figure: "Figure", path: Path) -> None:
    figure.savefig(path, dpi=120, bbox_inches="tight")
    print(f"\nPlot: {path}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)

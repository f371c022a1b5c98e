"""Refusing, at the start, a job that cannot fit."""

from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

from esrjax._base.errors import InputError
from esrjax.geometry.framing import Framing
from esrjax.learning.config import Config
from esrjax.learning.starts import starts_per_image

_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # In versions 2 and 1.


def available_bytes() -> int:
    """What this process's devices can still hold."""
    limits = [(device.memory_stats() or {}).get("bytes_limit") for device in jax.local_devices()]
    return sum(filter(None, limits)) or min([psutil.virtual_memory().available, *rooms_in()])


def rooms_in(root: Path = Path("/")) -> Iterator[int]:
    """What is left under the limit of each of Linux's control groups that this process is in."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.is_file() else ():
        _, controller, group = line.split(":", 2)
        for folder in (
            (own := Path(group.lstrip("/")), *own.parents) if controller in _LIMITS else ()
        ):
            file = root / "sys/fs/cgroup" / controller / folder / _LIMITS[controller]
            if file.is_file() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit) - psutil.Process().memory_info().rss


def check_memory(images: int, landmarks: int, framing: Framing, config: Config) -> None:
    """Raise if training on so many images, mirrored ones included, would run out of memory."""
    own, coordinates = images // jax.process_count(), 2 * landmarks
    samples = own * starts_per_image(images, config)
    width = (
        coordinates if config.leaves == "dense" else min(config.rank or coordinates, coordinates)
    )
    leaves = config.stages * config.ferns_per_stage * 2**config.depth
    needs = {
        "box_pixels": 3 * own * framing.height * framing.width,
        "starts_per_image or probes": 4 * samples * (3 * config.probes + 9 * coordinates),
        "ferns_per_stage or depth": 3 * leaves * width * (4 if config.leaves == "dense" else 1),
    }
    if (total := sum(needs.values())) > (available := available_bytes()):
        raise InputError(
            f"this job needs about {total / 1e9:.1f} GB, and {available / 1e9:.1f} GB are free. "
            f"Lower {max(needs, key=needs.__getitem__)} (with --set), or use more machines."
        )

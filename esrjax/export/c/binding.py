"""Building the exported C and calling it, to compare it with JAX."""

import ctypes
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MOST_RESULTS = 256


class _Image(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("width", "height", "row_bytes", "channels")),
    )


def compiler() -> list[str]:
    """The command that `CC` names, or else `cc`. Empty if there is none."""
    command = shlex.split(os.environ.get("CC") or "cc")
    return command if command and shutil.which(command[0]) else []


def build(command: Sequence[object], sources: Mapping[str, str], folder: Path) -> None:
    """Write the `sources` in a folder, and run a compiler's `command` there."""
    for name, text in sources.items():
        (folder / name).write_text(text, "utf-8")
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the exported code did not build:\n{done.stderr[-2000:]}")


class Library:
    """The C functions for NumPy's arrays. Results are records with the fields of the C struct."""

    def __init__(self, path: Path, landmarks: int, name: str = "landmarks") -> None:
        self._library, self._name = ctypes.CDLL(str(path)), name
        size = self._library[f"{name}_scratch_bytes"]
        size.restype = ctypes.c_size_t
        self.scratch = np.empty(size(640, 480), np.uint8)
        shapes = {"box": 4, "points": (landmarks, 2), "uncertainty": landmarks, "confidence": ()}
        self._record = np.dtype([(field, "f4", shape) for field, shape in shapes.items()])

    @classmethod
    def built(
        cls,
        sources: Mapping[str, str],
        landmarks: int,
        folder: Path,
        *flags: str,
        name: str = "landmarks",
    ) -> "Library":
        command = [*compiler(), *flags, "-shared", "-fPIC", f"{name}.c", "-lm", "-o", "library.so"]
        build(command, sources, folder)
        return cls(folder / "library.so", landmarks, name)

    def _call(self, function: str, image: np.ndarray, *arguments: Any) -> int:
        image = np.ascontiguousarray(np.atleast_3d(image))
        height, width, channels = image.shape
        described = _Image(image.ctypes.data, width, height, width * channels, channels)
        passed = (x.ctypes if isinstance(x, np.ndarray) else x for x in (*arguments, self.scratch))
        count = self._library[f"{self._name}_{function}"](ctypes.byref(described), *passed)
        if count < 0:
            raise ValueError(f"{function} gave the error {count}")
        return count

    def align(self, image: np.ndarray, box: Any) -> Any:
        self._call("align", image, np.array(box, "f4"), result := np.empty(1, self._record))
        return result[0]

    def align_all(self, image: np.ndarray, smallest: float = 0) -> np.ndarray:
        results = np.empty(_MOST_RESULTS, self._record)
        return results[
            : self._call("align_all", image, ctypes.c_float(smallest), results, len(results))
        ]

    def follow(self, image: np.ndarray, last: Any) -> np.ndarray:
        result = np.array([last], self._record)
        return result[: self._call("follow", image, result)]

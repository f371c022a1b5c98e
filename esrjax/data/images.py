"""Reading and writing images, and turning any array of pixels into 8-bit grey."""

import base64
import hashlib
import io
import os
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow

from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike, write_atomically
from esrjax.data import tiff
from esrjax.data.headers import UNREADABLE, header_of, opened, read_header

ImageLike = np.ndarray | PathLike

SUFFIXES = frozenset(
    ".jpg .jpeg .jfif .png .bmp .tif .tiff .webp .pgm .ppm .pnm .jp2 .avif .heic .heif".split()  # noqa: SIM905
)
MAX_FILE_BYTES = 1 << 30


def is_image(path: Path) -> bool:
    """By name. Hidden files are not: macOS leaves a `._photo.jpg` beside each photo it copies."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def read_image(path: PathLike, *, colour: bool = False) -> np.ndarray:
    """An image as its orientation tag displays it, in uint8.

    Args:
        path: A JPEG, PNG, TIFF, WebP, AVIF, BMP or PNM file, of any depth.
        colour: Whether to give RGB, and not grey.

    >>> from PIL import Image
    >>> Image.new("RGB", (4, 3)).save("black.png")
    >>> esrjax.read_image("black.png").shape
    (3, 4)
    """
    with blaming(path):
        with opened(Path(path)) as file:
            if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
                raise InputError(f"an image file may hold 1 GiB, and this has {size:,} bytes.")
            data = file.read()
        return decode_image(data, colour=colour)


def decode_image(data: bytes, *, colour: bool = False) -> np.ndarray:
    header = header_of(io.BytesIO(data))
    decode = _decode_tiff if data.startswith(tiff.SIGNATURES) else _decode
    return header.displayed(decode(data, colour))


def _decode(data: bytes, colour: bool) -> np.ndarray:
    mode = cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE
    mode |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    if (image := cv2.imdecode(np.frombuffer(data, np.uint8), mode)) is None:
        raise InputError(UNREADABLE)
    return as_uint8(image)


def _decode_tiff(data: bytes, colour: bool) -> np.ndarray:
    try:
        pixels, negative = tiff.stored_pixels(io.BytesIO(data))
    except InputError:
        raise
    except Exception:  # Each codec has its own kind.
        raise InputError(UNREADABLE) from None
    image = 255 - as_image(pixels) if negative else as_image(pixels)
    return rgb(image) if colour else grey(image)


def as_image(image: ImageLike, *, colour: bool = False) -> np.ndarray:
    """An array as uint8 of shape (H, W), (H, W, 3) or (H, W, 4), or a file in grey or `colour`."""
    if isinstance(image, str | Path):
        return read_image(image, colour=colour)
    if isinstance(image, Pillow.Image) and image.mode in ("P", "PA", "CMYK", "YCbCr", "LAB", "HSV"):
        return np.asarray(image.convert("RGB"))  # Its own array would pass for grey or RGB.
    image = np.asarray(image)
    if image.ndim == 3 and image.shape[2] in (1, 2):
        image = image[..., 0]
    if not image.size or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)):
        raise InputError(
            f"an image has the shape (H, W), (H, W, 3) or (H, W, 4), not {image.shape}. "
            "Colours go on the last axis."
        )
    return as_uint8(image)


def image_size(image: ImageLike) -> tuple[int, int]:
    """The width and the height, without decoding a file."""
    return read_header(image).size if isinstance(image, Path) else as_image(image).shape[1::-1]


def as_uint8(image: np.ndarray) -> np.ndarray:
    """Scale by the depth that the values use, so that 12 bits stored in 16 keep their contrast."""
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind not in "buif":
        raise InputError(f"pixels must be numbers, not {image.dtype}.")
    low, high = float(image.min()), float(image.max())
    # Resampling overshoots a little. Further below zero, the image has been standardised.
    if not (np.isfinite(low) and np.isfinite(high)) or low < -0.2 * high:
        raise InputError(f"pixels run from {low:g} to {high:g}. Scale them to 0..1 or 0..255.")
    whites, overshoot = (255, 1023, 4095, 16383, 65535), 1.0
    if image.dtype.kind in "bf":
        whites, overshoot = (1, *whites), 1.25  # type: ignore[assignment]
    white = next((white for white in whites if high <= white * overshoot), high)
    return np.clip(image * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8)


def grey(image: np.ndarray) -> np.ndarray:
    """The brightness of an image from `as_image`."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def rgb(image: ImageLike) -> np.ndarray:
    """A fresh RGB copy of a file or an array."""
    if isinstance(image, str | Path):
        return read_image(image, colour=True)
    image = as_image(image)
    return np.dstack([image] * 3) if image.ndim == 2 else image[..., :3].copy()


def fingerprint(image: np.ndarray) -> str:
    """A short hash of the pixels, the same under any file name."""
    digest = hashlib.sha256(np.ascontiguousarray(grey(image)).data).digest()
    return base64.b64encode(digest[:6]).decode()


def check_image_suffix(path: Path) -> None:
    if not cv2.haveImageWriter(path.suffix):
        raise InputError(f"{path}: cannot write images of this kind. Use .png or .jpg.")


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a grey or RGB image in the format that the suffix names."""
    check_image_suffix(path)
    _, data = cv2.imencode(path.suffix, image if image.ndim == 2 else image[..., ::-1])
    write_atomically(path, data.tobytes())


def images_in(paths: Iterable[Path], *, recursive: bool = False) -> list[Path]:
    """The given files, and the images in the given folders, once each."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(filter(is_image, path.rglob("*") if recursive else path.iterdir()))
            if not files:
                raise InputError(f"{path} holds no images.")
        for file in files:
            found.setdefault(Path(os.path.abspath(file)), file)  # noqa: PTH100 (keeps links apart)
    return list(found.values())

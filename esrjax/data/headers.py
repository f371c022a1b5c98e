"""What an image file says of itself, without decoding its pixels."""

from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags
from PIL import Image as Pillow

from esrjax._base.errors import InputError, blaming
from esrjax.data import tiff

MAX_PIXELS = 150_000_000
UNREADABLE = "not a readable image: it is cut short, damaged or of another kind."
_TOO_LARGE = f"the image has more than {MAX_PIXELS:,} pixels. Reduce it first."
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")


class Header(NamedTuple):
    """The width and height as stored, and EXIF's number for the way to display them."""

    stored: tuple[int, int]
    orientation: int = 1

    @property
    def transposed(self) -> bool:
        return self.orientation >= 5

    @property
    def reversed(self) -> tuple[bool, bool]:
        """Whether x and y run backward, once any transposing is done."""
        return self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)

    @property
    def size(self) -> tuple[int, int]:
        """As displayed."""
        return self.stored[::-1] if self.transposed else self.stored

    def displayed(self, stored: np.ndarray) -> np.ndarray:
        turned = stored.swapaxes(0, 1) if self.transposed else stored
        x, y = (-1 if backward else 1 for backward in self.reversed)
        return np.ascontiguousarray(turned[::y, ::x])


def opened(path: Path) -> IO[bytes]:
    try:
        if path.is_file():
            return path.open("rb")
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    raise InputError("there is no such image file.")


def read_header(path: Path) -> Header:
    with blaming(path), opened(path) as file:
        return header_of(file)


def header_of(file: IO[bytes]) -> Header:
    start = file.read(12)
    file.seek(0)
    if start[4:] in _HEIC_BRANDS:
        raise InputError("HEIC images are not supported. Convert it to JPEG.")
    try:
        if start.startswith(tiff.SIGNATURES):
            size, orientation = tiff.size_and_orientation(file)
        else:
            with Pillow.open(file) as image:
                # This looks in EXIF and XMP. The method of a PNG would decode its pixels too.
                tags = Pillow.Image.getexif(image) if image.format == "PNG" else image.getexif()
                size, orientation = image.size, tags.get(ExifTags.Base.Orientation, 1)
    except Pillow.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except InputError:
        raise
    except Exception:  # Parsers raise many kinds on damaged files.
        raise InputError(UNREADABLE) from None
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(_TOO_LARGE)
    return Header(size, int(orientation) if orientation in range(1, 9) else 1)

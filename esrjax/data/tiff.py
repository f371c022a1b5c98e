"""TIFF, which OpenCV reads without regard to several of its tags."""

from typing import IO, Any

import numpy as np

from esrjax._base.errors import InputError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _picture(file: IO[bytes]) -> Any:
    """The one page that is not a thumbnail or a mask."""
    from tifffile import TiffFile

    file.seek(0)
    document: Any = TiffFile(file, name="image")
    pages = [
        page for page in document.pages if not (page.keyframe.is_reduced or page.keyframe.is_mask)
    ]
    if (count := max(len(pages), (document.imagej_metadata or {}).get("images", 1))) > 1:
        raise InputError(
            f"this TIFF has {count:,} pages, and nothing says which is meant. "
            "Save each page as a file of its own."
        )
    return pages[0]


def size_and_orientation(file: IO[bytes]) -> tuple[tuple[int, int], int]:
    page = _picture(file)
    return (page.imagewidth, page.imagelength), page.tags.valueof("Orientation", 1)


def stored_pixels(file: IO[bytes]) -> tuple[np.ndarray, bool]:
    """Grey or RGB values of any depth without transparency, and whether zero is white."""
    from PIL import Image as Pillow

    page = _picture(file)
    samples, kind = page.asarray(maxworkers=1), page.photometric.name
    samples = np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else np.atleast_3d(samples)
    if kind == "PALETTE":
        return page.colormap.T[samples[..., 0].astype(int)], False
    if page.bitspersample < 8:
        samples = samples.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if kind in ("MINISBLACK", "MINISWHITE"):
        # Unless told otherwise, some programs store colours as a grey image's extra samples.
        return samples[..., :3] if samples.shape[2] > 2 else samples[..., 0], kind == "MINISWHITE"
    if kind == "RGB" or (kind == "YCBCR" and "JPEG" in page.compression.name):
        return samples[..., :3], False
    modes = {"SEPARATED": "CMYK", "YCBCR": "YCbCr", "CIELAB": "LAB"}
    if kind not in modes:
        raise InputError(f"a TIFF of {kind} colours is not supported. Save it as RGB.")
    samples = samples[..., : 4 if kind == "SEPARATED" else 3] >> max(page.bitspersample - 8, 0)
    image = Pillow.frombytes(modes[kind], samples.shape[1::-1], samples.astype(np.uint8).tobytes())
    return np.asarray(image.convert("RGB")), False

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import esrjax
from esrjax.data.headers import read_header
from esrjax.data.images import as_image, images_in

RAMP = (np.add.outer(np.arange(24) * 3, np.arange(40) * 4) + 20).astype(np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    picture = Image.fromarray(RAMP)
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"a{suffix}", exif=picture.getexif())
    expected = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_allclose(esrjax.read_image(path), expected, atol=4)
    assert read_header(path).size == expected.shape[::-1]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGB", ".JPG"),
        ("RGBA", ".png"),
        ("LA", ".png"),
        ("P", ".png"),
        ("CMYK", ".jpg"),
        ("CMYK", ".tif"),
        ("P", ".tif"),
        ("YCbCr", ".tif"),
        ("LA", ".tif"),
        ("F", ".tif"),
    ],
)
def test_colour_modes_and_names(tmp_path, mode, suffix):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / f"翼 ü{suffix}")
    (path,) = images_in([tmp_path])
    np.testing.assert_allclose(esrjax.read_image(path), RAMP, atol=5)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("gain", [16, 257])
def test_deep_images_keep_their_contrast(tmp_path, gain, suffix):
    Image.fromarray(RAMP.astype(np.uint16) * gain).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_allclose(esrjax.read_image(path), RAMP, atol=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp", ".pgm"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_truncated_file_is_unreadable(tmp_path, photo, suffix, share):
    Image.fromarray(photo[..., 0]).save(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(esrjax.InputError, match=path.name):
        esrjax.read_image(path)


def test_heic_and_huge_images_are_refused_by_name(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    with pytest.raises(esrjax.InputError, match="HEIC"):
        esrjax.read_image(tmp_path / "a.jpg")
    (tmp_path / "a.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(esrjax.InputError, match="150,000,000 pixels"):
        esrjax.read_image(tmp_path / "a.pgm")


COLOURS = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (np.dstack([COLOURS, RAMP // 4]), {"photometric": "rgb", "extrasamples": [2]}, COLOURS),
        (~(RAMP.astype("u2") * 257), {"photometric": "miniswhite"}, RAMP),
        (RAMP / np.float32(255), {}, RAMP),
        (COLOURS / np.float32(255), {"photometric": "rgb", "compression": "zlib"}, COLOURS),
        (COLOURS.astype(">u2") * 257, {"photometric": "rgb", "compression": "lzw"}, COLOURS),
        (np.moveaxis(COLOURS, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, COLOURS),
        (RAMP > 99, {"photometric": "miniswhite"}, 255 * (RAMP <= 99)),
    ],
)
def test_a_tiff_is_read_by_its_tags(tmp_path, stored, options, expected):
    tifffile.imwrite(path := tmp_path / "a.tif", stored, **options)
    in_colour = np.broadcast_to(np.atleast_3d(expected), COLOURS.shape)
    np.testing.assert_allclose(esrjax.read_image(path, colour=True), in_colour, atol=1)
    np.testing.assert_allclose(esrjax.read_image(path), in_colour @ (0.299, 0.587, 0.114), atol=1)


def test_a_tiff_may_have_a_thumbnail_but_no_second_page(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", RAMP[::4, ::4], subfiletype=1)
    tifffile.imwrite(path, RAMP, append=True)
    np.testing.assert_array_equal(esrjax.read_image(path), RAMP)
    tifffile.imwrite(path, RAMP, append=True)
    with pytest.raises(esrjax.InputError, match="2 pages"):
        esrjax.read_image(path)


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_orientation_in_xmp(tmp_path, suffix):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    Image.fromarray(RAMP).save(path := tmp_path / f"a{suffix}", xmp=xmp)
    np.testing.assert_allclose(esrjax.read_image(path), np.rot90(RAMP, -1), atol=4)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "P"])
def test_a_pillow_image_is_taken_by_its_mode(mode):
    picture = Image.fromarray(COLOURS).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert np.abs(as_image(picture) - COLOURS.astype(int)).mean() < 3

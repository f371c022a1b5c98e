import numpy as np
import pytest
from PIL import Image, ImageOps

import esrjax
from esrjax.data.images import image_size, images_in

RAMP = (np.add.outer(np.arange(24) * 3, np.arange(40) * 4) + 20).astype(np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    picture = Image.fromarray(RAMP)
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"a{suffix}", exif=picture.getexif())
    expected = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_allclose(esrjax.read_image(path), expected, atol=4)
    assert image_size(path) == expected.shape[::-1]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGB", ".JPG"),
        ("RGBA", ".png"),
        ("LA", ".png"),
        ("P", ".png"),
        ("CMYK", ".jpg"),
        ("CMYK", ".tif"),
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

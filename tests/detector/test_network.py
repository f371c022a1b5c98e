import jax
import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import esrjax
from esrjax.detector.convolution import convolve
from esrjax.features.cells import cell_channels


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (1, 1)])
def test_the_convolution_and_its_gradient_are_jaxs(side, stride):
    rng = np.random.default_rng(0)
    cells, kernel = (rng.normal(size=s).astype("f4") for s in ((2, 6, 8, 3), (side, side, 3, 4)))

    def plain(cells, kernel, stride):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            cells, kernel, (stride,) * 2, "SAME", None, None, layout
        )

    def slopes(function):
        loss = jax.value_and_grad(lambda *a: (function(*a, stride) ** 2).sum(), (0, 1))
        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(jax.jit(loss)(cells, kernel))

    for ours, theirs in zip(slopes(convolve), slopes(plain)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def test_the_gradient_channels_against_numpy(photo):
    pixels = photo[100:164, 200:248, 1].astype(float)
    down, across = (2 * slope[1:-1, 1:-1] for slope in np.gradient(np.pad(pixels, 1)))
    angles = np.arange(8) * np.pi / 4
    along = np.maximum(across[..., None] * np.cos(angles) + down[..., None] * np.sin(angles), 0)
    cells = along.reshape(16, 4, 12, 4, 8).mean(axis=(1, 3))
    contrast = uniform_filter(cells.mean(axis=2), 5, mode="nearest")[..., None]
    ours = jax.jit(cell_channels)(pixels[None])
    np.testing.assert_allclose(ours[..., :8], np.sqrt(cells / (contrast + 1)) - 1, atol=2e-3)


def test_detect_is_pure_and_moves_with_the_image(faces, photo):
    small = photo[:576:6, :480:6]
    pair = np.array([np.pad(small, [(0, 0), (n, 16 - n), (0, 0)], "edge") for n in (0, 16)])
    found = jax.jit(jax.vmap(esrjax.detect, (None, 0)))(faces.detector, pair)
    best = [frames[np.asarray(s == s.max())][0] for s, frames in zip(found.scores, found.frames)]
    np.testing.assert_allclose(best[0][:, 2], np.array([263, 235]) / 6, atol=3)
    np.testing.assert_allclose(best[1] - best[0], [[0, 0, 16], [0, 0, 0]], atol=1)
    with pytest.raises(esrjax.InputError, match="multiples of 8"):
        esrjax.detect(faces.detector, photo[:50])

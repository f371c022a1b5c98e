"""Generated crops that show no object."""

import cv2
import numpy as np

from esrjax.geometry.framing import Framing


def textures(count: int, framing: Framing, rng: np.random.Generator) -> np.ndarray:
    """Crops of noise, of many grains, stretches and contrasts, down to none."""
    size, crops = (framing.width, framing.height), []
    for _ in range(count):
        grain = np.exp(rng.uniform(0, 3) + rng.normal(0, 0.7, 2)).clip(1, None)
        noise = rng.standard_normal((size[::-1] / grain).astype(int) + 1, np.float32)
        noise = cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
        crops.append(rng.uniform(0, 255) + max(0, rng.uniform(-10, 120)) * noise)
    return np.clip(crops, 0, 255).astype(np.uint8)

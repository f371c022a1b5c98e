"""A photo of a face that is always at hand."""

from pathlib import Path

import numpy as np

from esrjax.data.images import read_image

PORTRAIT_BOX = (170, 150, 360, 335)


def portrait() -> np.ndarray:
    """Grace Hopper's portrait, which is in the public domain and comes with matplotlib."""
    import matplotlib

    path = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
    return read_image(path, colour=True)

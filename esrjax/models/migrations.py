"""Converting the model files of earlier releases, once, as they are loaded."""

from dataclasses import asdict
from typing import Any

import numpy as np

from esrjax.geometry.schemes import guess_scheme
from esrjax.learning.config import FACE_PIXELS

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]

_NO_CEILING = 20.0
_STEP_DECAY = 0.45  # How far the log of a step's squared size usually falls from stage to stage.
_READERS = "probes.landmark", "probes.offset", "probes.channel", "ferns.pairs", "ferns.threshold"


def from_version_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """A model file's content in today's format. It gives the same points and confidence."""
    header, arrays, origin = dict(header), dict(arrays), dict(header["origin"])
    blurs, stages = header.pop("blurs"), len(arrays["stages.probes.channel"])
    # Even where no probe reads grey, its blur reaches into the edge of the plane before it.
    header["gradients"] = {"blurs": blurs, "grey": True} if blurs else None
    arrays |= {f"confidence.{name}": arrays[f"stages.{name}"][-1] for name in _READERS}
    arrays["confidence.usual_steps"] = -_STEP_DECAY * np.arange(stages, dtype=np.float32)
    arrays["confidence.ceilings"] = np.full(stages, _NO_CEILING, np.float32)
    header["scheme"] = asdict(guess_scheme(arrays["mean_shape"], origin.pop("landmark_names")))
    header["framing"] = header["framing"] | {"upright": False, "handed": False}
    header["detector"] = None

    config = origin["config"] = dict(origin["config"])
    if config.pop("thresholds", None) == "spread":  # Its width is in standard deviations.
        del config["threshold_width"]
    if (span := header["framing"]["box_pixels"]) > FACE_PIXELS:
        config["box_pixels"] = round(span)  # The reach on record is adapted to it already.
    return header | {"origin": origin}, arrays

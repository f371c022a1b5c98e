"""The files of the C export: what is printed from JAX, set between the parts written by hand."""

import math
import re
from importlib.resources import files
from string import Template

import jax
import numpy as np

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data import crops
from esrjax.detector import merging, network
from esrjax.detector import model as detection
from esrjax.export.c import program
from esrjax.export.c.printer import print_function
from esrjax.export.c.values import literals
from esrjax.export.contract import crop_spec, own_detector, results, terms_of, tile_spec
from esrjax.geometry import frames
from esrjax.inference import finding, pyramid, scanning

# The C that is written by hand takes every tuned number from the Python that it mirrors.
_MIRRORED = crops, detection, finding, frames, merging, network, program, pyramid, scanning
_NO_DETECTOR = """#define DETECT_BYTES 0
static void detect(uint8_t *pixels, float *out, uint8_t *scratch) {
  (void)pixels, (void)out, (void)scratch;
}"""


def handwritten(name: str) -> str:
    return files(__package__).joinpath("sources", name).read_text("utf-8")


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name) or name.lower() in (
        "example",
        "predict",
        "detect",
    ):
        raise InputError(
            f"the name must be a C identifier of your own, such as `faces`, not {name!r}."
        )


def c_files(model: Model, name: str = "landmarks") -> dict[str, str]:
    """The header, the source and an example, by their file names. `name` begins every symbol."""
    check_name(name)

    def own(file: str) -> str:
        text = re.sub(r"\blandmarks(?=[_.][a-z])", name, handwritten(file))
        return text.replace("LANDMARKS_", f"{name.upper()}_")

    on_host, detector = jax.device_get((model.bare(), own_detector(model)))
    parts = [
        f'#include "{name}.h"',
        own("prelude.c"),
        _settings(model, pipeline := own("pipeline.c")),
    ]
    parts.append(print_function("predict", results, on_host, crop_spec(model)))
    if detector:
        parts.append(print_function("detect", scanning.cell_rows, detector, tile_spec(detector)))
    parts += [_NO_DETECTOR] * (not detector)
    described = {
        "COUNT": model.landmarks,
        "NAMES": "{" + ", ".join(map(_string, model.scheme.names or [""] * model.landmarks)) + "}",
        "TERMS": _string(terms_of(model)),
    }
    description = "\n".join(
        f"#define {name.upper()}_{key} {text}" for key, text in described.items()
    )
    return {
        f"{name}.h": Template(own("landmarks.h")).substitute(description=description),
        f"{name}.c": "\n\n".join([*parts, pipeline]),
        "example.c": own("example.c"),
    }


def _settings(model: Model, pipeline: str) -> str:
    framing, detector = model.framing, own_detector(model)
    search = detector.search if detector else detection.Search(1, 1, 1, 1)
    side = max(math.hypot(framing.width, framing.height), pyramid.TILE)
    numbers = {
        name: value
        for module in _MIRRORED
        for name, value in vars(module).items()
        if name.isupper() and re.search(rf"\b{name}\b", pipeline) and isinstance(value, int | float)
    }
    numbers |= {
        name.upper(): float(getattr(search, name))
        for name in ("span", "smallest", "largest", "photo")
    }
    numbers |= {
        "OBJECT_WIDTH": float(search.width),
        "OBJECT_HEIGHT": float(search.height),
        "PLANES": 3 if search.colour else 1,
        "WIDTH": framing.width,
        "HEIGHT": framing.height,
        "BOX_PIXELS": float(framing.box_pixels),
        "SIDE": max(framing.width, pyramid.TILE),
        "REACH": math.ceil(crops.HALVE_FROM * (side + 6)),
        "UPRIGHT": int(framing.upright),
        "HANDED": int(framing.handed),
        "WHOLE_IMAGE": int(framing.boxes == "image"),
        "HAS_DETECTOR": int(bool(detector)),
        "HAS_UNCERTAINTY": int(bool(model.uncertainty)),
    }
    written = {
        name: v if isinstance(v, int) else f"{np.float32(v)!s}f" for name, v in numbers.items()
    }
    lines = [f"#define {name} ({value})" for name, value in written.items()]
    placement = np.asarray(detector.placement if detector else np.eye(2, 3)).T[[0, 2]]
    for name, array in {"MEAN": model.mean_shape, "PLACEMENT": placement}.items():
        values = ", ".join(literals(np.asarray(array, "f4")))
        values = ", ".join(literals(np.asarray(array, "f4")))
        lines.append(f"static const float {name}[] = {{{values}}};")
    return "\n".join(lines)


def _string(text: str) -> str:
    """A literal in which nothing of the user's can end it, or make a trigraph."""
    plain = re.compile(r"[\w .,:;()-]", re.ASCII)
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in encoded) + '"'

"""The exported C as WebAssembly, with a module that calls it and a page that shows it."""

import json
import sys
import tempfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from esrjax.cascade.model import Model
from esrjax.export.c.binding import build
from esrjax.export.contract import own_detector, terms_of

_PAGE = "landmarks.js", "index.html", "style.css", "page.js"
FILES = "landmarks.wasm", "model.json", *_PAGE

_FUNCTIONS = "scratch_bytes", "align", "align_all", "follow"
_FLAGS = "-target wasm32-freestanding -O3 -s -msimd128 -mbulk-memory -fbuiltin -I. -Wl,--no-entry"
# With no C library there is nothing to import. The compiler's own runtime has these functions.
_HEADERS = {
    "math.h": '#define NAN __builtin_nanf("")\n#define HUGE_VALF __builtin_inff()\n'
    + "".join(f"#define {f}f __builtin_{f}f\n" for f in ("ceil", "exp", "fabs", "log", "sqrt")),
    "string.h": "#define memcpy __builtin_memcpy\n#define memset __builtin_memset\n",
}


def site(model: Model, sources: Mapping[str, str]) -> list[bytes]:
    """The contents of the `FILES`, from the model's `c_files`."""
    exports = [f"-Wl,--export=landmarks_{name}" for name in _FUNCTIONS]
    command = [sys.executable, "-m", "ziglang", "cc", *_FLAGS.split(), *exports]
    with tempfile.TemporaryDirectory() as folder:
        build([*command, "landmarks.c", "-o", FILES[0]], {**sources, **_HEADERS}, Path(folder))
        module = Path(folder, FILES[0]).read_bytes()
    description = {
        "landmarks": model.landmarks,
        "names": model.scheme.names,
        "noun": model.scheme.noun,
        "needsBox": not own_detector(model) and model.framing.boxes != "image",
        "terms": terms_of(model),
    }
    page = (files(__package__).joinpath("page", name).read_bytes() for name in _PAGE)
    return [module, json.dumps(description).encode(), *page]

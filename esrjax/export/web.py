"""A static page that runs a model in the browser."""

import json
import logging
import shutil
import subprocess
from pathlib import Path

from esrjax._base.errors import InputError
from esrjax._base.files import PathLike, cache_folder, prepare_folder, write_together
from esrjax.cascade.model import Model
from esrjax.export.contract import metadata
from esrjax.export.onnx import to_onnx

logger = logging.getLogger(__name__)

RUNTIME_VERSION = "1.31.1"
_PACKAGE = f"onnxruntime-web@{RUNTIME_VERSION}"
_CACHE = cache_folder() / _PACKAGE
CACHED_RUNTIME = _CACHE / "node_modules" / "onnxruntime-web"
_RUNTIME_FILES = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
_PAGE_FILES = ("index.html", "style.css", "page.js", "crop.js")


def write_page(model: Model, folder: Path, runtime: PathLike | None, *, force: bool) -> list[Path]:
    """Write the page, the model and the runtime, so that the page needs no other host."""
    package = fetch_runtime() if runtime is None else Path(runtime)
    _check_runtime(package)
    sources = [Path(__file__).with_name("page") / name for name in _PAGE_FILES]
    sources += [package / "dist" / name for name in _RUNTIME_FILES]
    names = ["model.onnx", "model.json", *(source.name for source in sources)]
    paths = prepare_folder(folder, names, force=force, inputs=sources)
    contents = [to_onnx(model), json.dumps(metadata(model)).encode()]
    write_together(zip(paths, contents + [source.read_bytes() for source in sources]))
    return paths


def fetch_runtime() -> Path:
    """The pinned onnxruntime-web package, which npm installs in the user's cache the first time."""
    if not all((CACHED_RUNTIME / "dist" / name).is_file() for name in _RUNTIME_FILES):
        cure = f"Get {_PACKAGE} another way, and give its folder as --runtime."
        if not (npm := shutil.which("npm")):
            raise InputError(f"the page needs onnxruntime-web, but npm is not installed. {cure}")
        logger.info("Fetching %s with npm.", _PACKAGE)
        _CACHE.mkdir(parents=True, exist_ok=True)
        command = [
            npm,
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--prefix",
            str(_CACHE),
            _PACKAGE,
        ]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise InputError(f"npm failed: {done.stderr.strip()[:400]}\n{cure}")
    return CACHED_RUNTIME


def _check_runtime(package: Path) -> None:
    manifest = package / "package.json"
    found = json.loads(manifest.read_bytes()) if manifest.is_file() else {}
    if f"{found.get('name')}@{found.get('version')}" != _PACKAGE:
        raise InputError(
            f"{package} is not the folder of {_PACKAGE}, which holds its package.json."
        )

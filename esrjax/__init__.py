"""Landmark models by Explicit Shape Regression, in JAX.

Names are imported on first use, so that the command line starts without loading JAX.
"""

from importlib import import_module
from typing import Any

from esrjax import forking as _forking  # noqa: F401 (it must see every fork)

_HOMES = {
    "Alignment": "alignment",
    "Config": "training.config",
    "Crop": "data.crops",
    "Dataset": "data.dataset",
    "Evaluation": "evaluation",
    "Gallery": "faces.gallery",
    "InputError": "errors",
    "Model": "cascade.model",
    "Prediction": "cascade.prediction",
    "Tracker": "tracking.tracker",
    "align": "alignment",
    "align_all": "alignment",
    "align_batch": "alignment",
    "aligned_crop": "faces.normalisation",
    "compress": "compression.search",
    "crop": "alignment",
    "demo": "demonstration",
    "detect_faces": "faces.detection",
    "draw": "drawing",
    "evaluate": "evaluation",
    "export_model": "export",
    "face_features": "faces.features",
    "fine_tune": "training.fine_tuning",
    "info": "description",
    "load": "model_file",
    "load_dataset": "data.formats",
    "predict": "cascade.prediction",
    "pretrained": "faces.bundled",
    "read_image": "data.images",
    "save": "model_file",
    "save_dataset": "data.formats",
    "track_step": "tracking.step",
    "train": "training.trainer",
    "train_stage": "training.stage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'esrjax' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"esrjax.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

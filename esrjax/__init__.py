"""Landmark models by Explicit Shape Regression, in JAX.

Names are imported on first use, so that the command line starts without loading JAX.
"""

from importlib import import_module
from typing import Any

from esrjax._base import forking as _forking  # noqa: F401 (it must see every fork)

_HOMES = {
    "Alignment": "inference.alignment",
    "Config": "learning.config",
    "Crop": "data.crops",
    "Dataset": "data.dataset",
    "Evaluation": "reporting.evaluation",
    "Gallery": "recognition.gallery",
    "InputError": "_base.errors",
    "Model": "cascade.model",
    "Prediction": "cascade.prediction",
    "Tracker": "inference.tracking.tracker",
    "align": "inference.alignment",
    "align_all": "inference.alignment",
    "align_batch": "inference.alignment",
    "aligned_crop": "recognition.normalisation",
    "compress": "shrinking.search",
    "crop": "inference.alignment",
    "demo": "demonstration",
    "detect_faces": "inference.detection",
    "draw": "reporting.drawing",
    "evaluate": "reporting.evaluation",
    "export_model": "export",
    "face_features": "recognition.features",
    "fine_tune": "training.fine_tuning",
    "info": "reporting.description",
    "load": "models.file",
    "load_dataset": "data.formats",
    "predict": "cascade.prediction",
    "pretrained": "models.bundled",
    "read_image": "data.images",
    "save": "models.file",
    "save_dataset": "data.formats",
    "track_step": "inference.tracking.step",
    "train": "training.trainer",
    "train_stage": "learning.regression",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'esrjax' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"esrjax.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

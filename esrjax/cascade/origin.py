"""Where a model came from."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Array, UInt8

_LEAST_BYTES = 2**16


@dataclass(frozen=True)
class Origin:
    """A model's history and terms, which every copy made from it inherits.

    `photos` holds a short hash of each training image, between spaces, to know it in a test set.
    `failure` is empty, unless validation showed that training failed: then it says why.
    """

    history: list[str] = field(default_factory=list)
    terms: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    landmark_names: list[str] = field(default_factory=list)
    photos: str = ""
    failure: str = ""

    def __post_init__(self) -> None:
        texts = [self.terms, self.photos, self.failure, *self.history, *self.landmark_names]
        if not isinstance(self.config, dict) or not all(isinstance(text, str) for text in texts):
            raise TypeError("an origin holds text, and a dictionary of settings")

    def after(self, event: str) -> Self:
        return replace(self, history=[*self.history, event])

    def to_bytes(self) -> UInt8[np.ndarray, " bytes"]:
        """JSON, padded so that nearly all models have the same length."""
        text = json.dumps(asdict(self)).encode()
        size = max(_LEAST_BYTES, 1 << len(text).bit_length())
        return np.frombuffer(text.ljust(size), np.uint8)

    @classmethod
    def from_bytes(cls, data: UInt8[Array, " bytes"]) -> Self:
        return cls(**json.loads(np.asarray(data).tobytes()))

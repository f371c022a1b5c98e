"""Where a model came from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Origin:
    """A model's history and terms, which every copy made from it inherits.

    Attributes:
        history: A sentence for each thing that was done to the model.
        terms: The conditions of use.
        config: The settings that it was trained with.
        photos: A short hash of each training image, between spaces, to know it in a test set.
        failure: Empty, unless validation showed that training failed: then it says why.
        format: That of the annotations that it learnt from, to write its own in.
    """

    history: list[str] = field(default_factory=list, hash=False)
    terms: str = ""
    config: dict[str, Any] = field(default_factory=dict, hash=False)
    photos: str = field(default="", repr=False)
    failure: str = ""
    format: str = ""

    def __post_init__(self) -> None:
        texts = [self.terms, self.photos, self.failure, self.format, *self.history]
        if not isinstance(self.config, dict) or not all(isinstance(text, str) for text in texts):
            raise TypeError("an origin holds text, and a dictionary of settings")

    def after(self, event: str) -> Self:
        return replace(self, history=[*self.history, event])

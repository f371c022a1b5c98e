"""A gallery's people in memory, and the decision on a face."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

import nmf
from esrjax.recognition.background import background


@dataclass(frozen=True, eq=False)
class Roster:
    factors: Mapping[str, nmf.Factors] = field(default_factory=dict)
    templates: Mapping[str, np.ndarray] = field(default_factory=dict)

    def including(self, people: Mapping[str, nmf.Factors]) -> Self:
        templates = {name: background().template(own.samples) for name, own in people.items()}
        return type(self)({**self.factors, **people}, {**self.templates, **templates})

    @cached_property
    def _tables(self) -> tuple[list[str], nmf.Matcher, np.ndarray, np.ndarray]:
        templates = np.array(list(self.templates.values()))
        photos = np.array([len(own.samples) for own in self.factors.values()])
        return list(self.factors), nmf.matcher(self.factors), templates, photos

    def judge(self, features: np.ndarray, stranger_rate: float) -> list[tuple[str, float, bool]]:
        """For each face: the likeliest person, the score against them, and whether it is enough.

        People are ranked by two votes. The background knows faces at large. INMF knows what varies
        in this gallery, so its vote grows from nothing as people get more than one photo.
        """
        names, matcher, templates, photos = self._tables
        scores = background().embed(features) @ templates.T
        weight = np.mean(1 - 1 / photos)
        votes = _standardised(scores) + weight * _standardised(matcher.scores(features))
        verdicts = []
        for row, best in zip(scores, votes.argmax(axis=1)):
            enough = row[best] > background().threshold(len(names), photos[best], stranger_rate)
            verdicts.append((names[best], float(row[best]), bool(enough)))
        return verdicts


def _standardised(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(axis=1, keepdims=True)) / (
        scores.std(axis=1, keepdims=True) + 1e-12
    )

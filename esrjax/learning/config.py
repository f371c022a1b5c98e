"""Training settings and their presets."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args

import jax
from jax.core import Tracer
from jax.tree import static

from esrjax._base.errors import InputError, check_choice
from esrjax.geometry.framing import Framing

FACE_PIXELS = 96  # The most that the box of a face spans by default.
Leaves = Literal["dense", "pca", "sparse"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Config:
    """How to train. The float settings are pytree leaves, so changing one compiles nothing.

    The paper's letters are in brackets. Lengths are shares of the object's size.

    Attributes:
        stages: Stages in the cascade (T).
        ferns_per_stage: Ferns in each (K).
        depth: Comparisons in a fern (F).
        probes: Shape-indexed pixels in a stage (P).
        blurs: Blur levels of the gradient channels, or 0 for grey pixels.
        box_pixels: Crop pixels that a box spans, or None to follow the data.
        linear: Whether a stage fits a linear term before its ferns.
        units: Rectified units that are fitted with that term. They need many images, so a set
            that is small enough to be cross-validated gets none.
        descent_steps: The steps of gradient descent that fit a stage's units.
        rank: Principal components that a stage boosts in, or None for all coordinates.
        leaves: How leaves are kept: in full, as quantised components, or as sparse codes.
        bits: Bits of a `pca` code.
        atoms: Size of a `sparse` dictionary.
        sparsity: Atoms in a `sparse` leaf (Q).
        block: The most ferns whose pixel pairs are chosen from the same residuals.
        shortlist: Probes tried as the first of a pair, or None for all.
        starts_per_image: Training samples made of each image.
        least_images: A small set gets varied copies of its images, up to this many.
        least_samples: A small set gets more starts, to reach this many samples.
        most_samples: A large set gets fewer, down to two, to keep within this many.
        test_starts: Starts that prediction uses by default.
        mirror: Whether to add mirrored images. None decides by the landmark scheme or validation.
            For a shape with no symmetry, True means that left and right specimens both occur.
        turn: New photos may show the object turned this many degrees further than the data do.
        detector: Whether to learn one. None learns one unless the object fills every image, or
            is a face, which gets the bundled one.
        detector_steps: The length of a detector's training, or None to follow the data.
        validation: Share of the photos held out.
        folds: A set too small to spare 20 photos spares none, and is cross-validated in so many
            folds instead. With 0 it holds photos out as a large one does.
        covered: Share of the mirrored and varied copies in which a part is hidden.
        rarity: A shape that is twice as unusual as most is shown 2 ** `rarity` times as often.
        learning_rate: Factor on every leaf.
        shrinkage: Added to a leaf's sample count (β).
        linear_rate: Factor on the linear term.
        ridge: The linear term's penalty, as a share of each probe's variance.
        noise: Added to the features while units are fitted, as a share of their deviation.
        first_reach: Largest offset of a probe from its landmark in the first stage (κ).
        last_reach: The same in the last stage.
        threshold_width: Largest threshold, as a share of its feature's range.
        focus: Each fern attends to the landmarks within 1 / `focus` of a random one.
        robustness: Targets longer than the mean length / `robustness` are cut to that.
        first_mixing: Share of another sample's error that is added to each, early on.
        last_mixing: The same before the last stage.
        start_pull: How far a training start is drawn towards the mean shape.
        start_shift: Standard deviation of a start's shift and of its log scale.
        start_rotation: Standard deviation of a start's rotation, in radians.

    >>> esrjax.Config.preset("fast", stages=3).ferns_per_stage
    20
    """

    stages: int = static(default=10)
    ferns_per_stage: int = static(default=64)
    depth: int = static(default=5)
    probes: int = static(default=768)
    blurs: int = static(default=3)
    box_pixels: int | None = static(default=None)
    linear: bool = static(default=True)
    units: int = static(default=0)
    descent_steps: int = static(default=1000)
    rank: int | None = static(default=40)
    leaves: Leaves = static(default="pca")
    bits: int = static(default=8)
    atoms: int = static(default=512)
    sparsity: int = static(default=5)
    block: int = static(default=40)
    shortlist: int | None = static(default=4)
    starts_per_image: int = static(default=6)
    least_images: int = static(default=400)
    least_samples: int = static(default=20_000)
    most_samples: int = static(default=80_000)
    test_starts: int = static(default=1)
    mirror: bool | None = static(default=None)
    turn: int = static(default=0)
    detector: bool | None = static(default=None)
    detector_steps: int | None = static(default=None)
    validation: float = static(default=0.05)
    folds: int = static(default=3)
    covered: float = static(default=0.3)
    rarity: float = static(default=1.0)
    learning_rate: float = 0.4
    shrinkage: float = 200.0
    linear_rate: float = 0.8
    ridge: float = 0.7
    noise: float = 0.9
    first_reach: float = 0.22
    last_reach: float = 0.03
    threshold_width: float = 0.2
    focus: float = 7.0
    robustness: float = 0.45
    first_mixing: float = 0.5
    last_mixing: float = 0.15
    start_pull: float = 0.5
    start_shift: float = 0.05
    start_rotation: float = 0.22

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """The preset `paper`, `fast`, `default` or `accurate`, with any settings changed."""
        if name not in PRESETS:
            raise InputError(f"there is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        return cls(**PRESETS[name]).replace(**changes)

    @classmethod
    def recorded(cls, settings: dict[str, Any]) -> Self:
        """The settings in a model's origin, to train further with."""
        return cls().replace(**settings).checked()

    def record(self) -> dict[str, Any]:
        """The settings for a model's origin. Those that are being traced have no value to keep."""
        return {name: v for name, v in vars(self.checked()).items() if not isinstance(v, Tracer)}

    def adapted(self, framing: Framing) -> Self:
        """Where the data chose a fine crop, the last probes keep to a few of its pixels."""
        if self.box_pixels or not self.blurs or framing.box_pixels <= FACE_PIXELS:
            return self
        return self.replace(last_reach=self.last_reach * max(FACE_PIXELS / framing.box_pixels, 0.3))

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        names = [setting.name for setting in fields(self)]
        for name in changes.keys() - names:
            raise InputError(f"there is no setting {name!r}. Choose from {', '.join(names)}.")
        return replace(self, **changes)

    @property
    def face_pixels(self) -> float:
        """The most that a face's box spans unasked. More probes can make use of a finer crop."""
        return FACE_PIXELS * math.sqrt(max(self.probes / Config.probes, 1))

    @property
    def ferns_per_block(self) -> int:
        """The largest divisor of `ferns_per_stage` that is at most `block`."""
        return max(n for n in range(1, self.block + 1) if self.ferns_per_stage % n == 0)

    def checked(self) -> Self:
        """This config with plain Python values, or an `InputError` that names the bad setting."""
        plain = {}
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if name in _CHOICES:
                check_choice(name, value, choices := _CHOICES[name])
                plain[name] = choices[choices.index(value)]  # 0 equals False, but is not False.
            elif isinstance(value, Tracer) and setting.type is float:
                plain[name] = value.astype("float32")
            elif value is not None or type(None) not in get_args(setting.type):
                plain[name] = _checked_number(name, value, whole=setting.type is not float)
        if self.sparsity > self.atoms:
            raise InputError(f"sparsity ({self.sparsity}) cannot exceed atoms ({self.atoms}).")
        if self.units and not self.linear:
            raise InputError("units are a part of the linear term. Set units to 0, or linear.")
        if self.folds == 1:
            raise InputError("folds must be 0, or 2 or more.")
        return self.replace(**plain)


def _checked_number(name: str, value: Any, *, whole: bool) -> float:
    low, high = _LIMITS.get(name, (1, 100_000) if whole else (0, 1e6))
    is_number = not isinstance(value, str) and hasattr(value, "__float__") and math.isfinite(value)
    if not (is_number and low <= value <= high and (not whole or value == int(value))):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}.")
    return int(value) if whole else float(value)


_CHOICES: dict[str, tuple[Any, ...]] = {
    "leaves": get_args(Leaves),
    "detector": (True, False, None),
    "linear": (True, False),
    "mirror": (True, False, None),
}
_LIMITS = {
    "stages": (1, 10_000),
    "units": (0, 4096),
    "folds": (0, 100),
    "covered": (0, 1),
    "rarity": (0, 4),
    "depth": (1, 10),
    "probes": (2, 8192),
    "blurs": (0, 6),
    "box_pixels": (16, 1024),
    "bits": (2, 16),
    "atoms": (1, 65_536),
    "sparsity": (1, 32),
    "least_images": (0, 100_000),
    "least_samples": (0, 10_000_000),
    "most_samples": (0, 10**9),
    "test_starts": (1, 16),
    "turn": (0, 180),
    "detector_steps": (1, 10_000_000),
    "validation": (0, 0.9),
    "learning_rate": (0, 1),
    "linear_rate": (0, 1),
    "ridge": (1e-3, 1e6),
    "first_reach": (1e-3, 4),
    "last_reach": (1e-3, 4),
    "first_mixing": (0, 1),
    "last_mixing": (0, 1),
    "start_pull": (0, 1),
    "start_shift": (0, 1),
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "stages": 10,
        "ferns_per_stage": 500,
        "probes": 400,
        "blurs": 0,
        "linear": False,
        "rank": None,
        "leaves": "dense",
        "block": 1,
        "shortlist": None,
        "starts_per_image": 20,
        "least_images": 0,
        "least_samples": 0,
        "most_samples": 10**9,
        "test_starts": 5,
        "mirror": False,
        "covered": 0.0,
        "rarity": 0.0,
        "learning_rate": 1.0,
        "shrinkage": 1000.0,
        # 0.3 of the distance between the pupils, which is 0.44 of a face's size.
        "first_reach": 0.13,
        "last_reach": 0.13,
        "focus": 0.0,
        "robustness": 0.0,
        "first_mixing": 0.0,
        "last_mixing": 0.0,
        "start_pull": 0.0,
        "start_shift": 0.0,
        "start_rotation": 0.0,
    },
    "fast": {
        "stages": 5,
        "ferns_per_stage": 20,
        "probes": 512,
        "box_pixels": 64,
        "rank": 32,
        "ridge": 0.4,
        "learning_rate": 0.5,
        "start_shift": 0.04,
        "start_rotation": 0.15,
    },
    "default": {},
    "accurate": {
        "stages": 14,
        "ferns_per_stage": 40,
        "probes": 1280,
        "units": 64,
        "descent_steps": 600,
        "rank": 48,
        "starts_per_image": 8,
        "covered": 0.15,
        "learning_rate": 0.25,
        "linear_rate": 0.85,
        "ridge": 1.0,
        "first_reach": 0.17,
        "start_pull": 0.7,
        "test_starts": 3,
    },
}

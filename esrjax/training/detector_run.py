"""The host's loop around `learning.detection.update`, on however many devices there are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import jax
from jax.sharding import Mesh, NamedSharding
from jaxtyping import PRNGKeyArray

from esrjax._base.compilation import AXIS, WHOLE, compile_for, mesh_of, on_each_device
from esrjax.detector.model import Detector
from esrjax.learning import detection
from esrjax.learning.detection import Scenes, Settings, State


@dataclass(frozen=True, eq=False)
class DetectorRun:
    """Every device holds all the scenes, and draws its own share of each step's canvases."""

    scenes: Scenes
    settings: Settings
    state: State
    mesh: Mesh

    @classmethod
    def start(cls, scenes: Scenes, settings: Settings, key: PRNGKeyArray) -> Self:
        mesh = mesh_of(tuple(jax.devices()))
        everywhere = partial(jax.make_array_from_process_local_data, NamedSharding(mesh, WHOLE))
        scenes = jax.tree.map(everywhere, scenes)
        begin, _ = _programs(mesh)
        return cls(scenes, settings, begin(scenes, settings, key), mesh)

    def compile(self) -> None:
        """For another thread to call while something else is learnt."""
        _programs(self.mesh)[1].lower(self.state, self.scenes, self.settings).compile()

    def rounds(self) -> Iterator[Self]:
        """Learn the rounds that are left. Yields the run after each."""
        state, (_, update) = self.state, _programs(self.mesh)
        for _ in range(int(state.done), self.settings.rounds):
            state, _ = jax.block_until_ready(update(state, self.scenes, self.settings))
            yield replace(self, state=state)

    def finish(self) -> Detector:
        own = replace(self.state, key=None, moments=None, mistakes=None)  # type: ignore[arg-type]
        search = jax.tree.map(lambda _: None, self.scenes)
        return _finish()(jax.device_get(own), search)


@cache
def _programs(mesh: Mesh) -> tuple[Any, Any]:
    def begin(scenes: Scenes, settings: Settings, key: PRNGKeyArray) -> State:
        return detection.init(scenes, settings, key=key)

    update = on_each_device(partial(detection.update, axis_name=AXIS), mesh, WHOLE, WHOLE)
    whole = NamedSharding(mesh, WHOLE)
    return compile_for("samples, once", begin, out_shardings=whole), compile_for("crops", update)


@cache
def _finish() -> Any:
    return compile_for("samples, once", detection.finish)

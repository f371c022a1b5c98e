"""Saving a run after each stage, so that it can go on after an interruption."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from esrjax._base.errors import InputError
from esrjax._base.files import write_atomically
from esrjax.features.gradients import Gradients
from esrjax.learning import State, detection
from esrjax.learning.config import Config
from esrjax.training.cluster import is_leader

logger = logging.getLogger(__name__)

VERSION = 2
_AS_IN_VERSION_1 = {"detector": False, "units": 0, "folds": 0, "covered": 0, "rarity": 0}
_AS_IN_VERSION_1 |= {"most_samples": 10**9}
_MARKER = "esrjax-checkpoint.json"
_STEPS = "stages"
_ROUNDS = "detector"


def _everyone_waits() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("esrjax checkpoint")


def _is_news(record: logging.LogRecord) -> bool:
    """At every save, orbax warns that it has no OCDBT parts to merge, though none were wanted."""
    return "Skipping merge of OCDBT" not in record.getMessage()


def resumed_config(folder: Path, config: Config) -> Config:
    """The settings to go on with. A run of version 1 keeps those of its day, and learns no more."""
    marker = folder / _MARKER
    if not marker.is_file() or (stored := json.loads(marker.read_bytes())).get("version") != 1:
        return config
    logger.info("%s is of an earlier release. The run ends with its own settings.", folder)
    # The reach on record may have been adapted to the crop already.
    settings = stored["settings"] | {"last_reach": config.last_reach}
    return config.replace(**settings, **_AS_IN_VERSION_1).checked()


class Checkpoints:
    """A folder that belongs to one run. Several processes must all see the same folder.

    `identity` is whatever decides the result; a folder with another is refused.
    """

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        import orbax.checkpoint as ocp

        logging.getLogger("absl").addFilter(_is_news)
        self.folder = folder
        self._claim({"version": VERSION, **json.loads(json.dumps(identity))})
        self._args = ocp.args
        self._manager = self._open(_STEPS)

    @cached_property
    def _detectors(self) -> Any:
        return self._open(f"{_STEPS}/{_ROUNDS}")

    def _open(self, name: str) -> Any:
        import orbax.checkpoint as ocp

        return ocp.CheckpointManager(
            (self.folder / name).resolve(),
            # OCDBT's parts are found by a pattern, which a path like `wings [2024]` spoils.
            item_handlers=ocp.StandardCheckpointHandler(use_ocdbt=False),
            options=ocp.CheckpointManagerOptions(
                max_to_keep=1, cleanup_tmp_directories=True, enable_async_checkpointing=False
            ),
        )

    def _claim(self, identity: dict[str, Any]) -> None:
        marker = self.folder / _MARKER
        cure = "Run the command that made it, or delete it to start afresh."
        if marker.is_file():
            theirs = json.loads(marker.read_bytes())
            if theirs.get("version") == 1:  # Its settings are the ones in use.
                theirs |= {"version": VERSION, "settings": identity.get("settings")}
            if other := [name for name in identity if theirs.get(name) != identity[name]]:
                raise InputError(
                    f"{self.folder} is of a run with other {' and '.join(other)}. {cure}"
                )
        elif self.folder.exists() and (self.folder.is_file() or any(self.folder.glob("[!.]*"))):
            raise InputError(f"{self.folder} exists and is not a checkpoint. Move it away.")
        _everyone_waits()
        if is_leader() and not marker.is_file():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(marker, json.dumps(identity).encode())
        _everyone_waits()

    @property
    def done(self) -> int:
        """The number of stages that are saved."""
        return self._manager.latest_step() or 0

    def _stored(self) -> dict[str, Any]:
        """The shapes and types of the arrays that are saved."""
        with self._reading():
            return self._manager.item_metadata(self.done).tree

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The storage layer raises many kinds, some of them bare.
            raise InputError(f"{self.folder} is damaged. Delete it to start afresh.") from error

    @property
    def rows(self) -> int | None:
        """The rows of examples, padding included, that each process had."""
        return self._stored()["shapes"].shape[0] // jax.process_count() if self.done else None

    def save(self, state: State) -> None:
        done = int(state.done)
        stages = [np.asarray(room)[:done] for room in jax.tree.leaves(state.stages)]
        saved = {
            "shapes": state.shapes,
            "stages": stages,
            "grey": int(getattr(state.channels, "grey", 0)),
        }
        self._manager.save(done, args=self._args.StandardSave(saved))

    def restore(self, fresh: State) -> State:
        """The state that was saved, given the one that the same run begins with."""
        done, stored = self.done, self._stored()
        rooms, structure = jax.tree.flatten(jax.tree.map(np.array, fresh.stages))
        shapes = jax.ShapeDtypeStruct(
            stored["shapes"].shape, np.float32, sharding=fresh.shapes.sharding
        )
        with self._reading():
            like = {"shapes": shapes, "stages": [room[:done] for room in rooms], "grey": 0}
            like = {name: like[name] for name in stored}
            saved = self._manager.restore(done, args=self._args.StandardRestore(like))
            for room, array in zip(rooms, saved["stages"], strict=True):
                room[:done] = array
        stages = jax.tree.unflatten(structure, rooms)
        # A run that was begun under version 1 goes on with that version's channels.
        if saved.get("grey", True) and isinstance(fresh.channels, Gradients):
            fresh = replace(fresh, channels=replace(fresh.channels, grey=True))
        stages, count = jax.device_put((stages, np.int32(done)), fresh.done.sharding)
        return replace(fresh, shapes=saved["shapes"], stages=stages, done=count)

    def save_detector(self, state: detection.State) -> None:
        arrays = jax.tree.leaves(replace(state, key=None))  # type: ignore[arg-type]
        self._detectors.save(int(state.done), args=self._args.StandardSave({"arrays": arrays}))

    def restore_detector(self, fresh: detection.State) -> detection.State | None:
        """Likewise for the detector. None if no round was saved."""
        if not (done := self._detectors.latest_step()):
            return None
        arrays, structure = jax.tree.flatten(replace(fresh, key=None))  # type: ignore[arg-type]
        with self._reading():
            saved = self._detectors.restore(
                done, args=self._args.StandardRestore({"arrays": arrays})
            )
        return replace(jax.tree.unflatten(structure, saved["arrays"]), key=fresh.key)

    def remove(self) -> None:
        """Delete what this made, and the folder if that leaves it empty."""
        self._manager.close()
        _everyone_waits()
        if is_leader():
            # One rename ends the checkpoint, so that an interruption cannot leave half of one.
            shutil.rmtree(finished := self.folder / ".finished", ignore_errors=True)
            shutil.rmtree((self.folder / _STEPS).rename(finished))
            (self.folder / _MARKER).unlink()
            if not any(self.folder.iterdir()):
                self.folder.rmdir()

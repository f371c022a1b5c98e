"""Choosing how to compress a model."""

import logging
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import jax
from jaxtyping import PRNGKeyArray

from compress import PcaTable
from esrjax._base.errors import InputError, check_choice
from esrjax._base.files import shown_size
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.linear import NO_FLOOR
from esrjax.cascade.model import Model, truncate
from esrjax.data.dataset import Dataset
from esrjax.models.file import to_bytes
from esrjax.shrinking.coding import Coding, Method, distortion, expanded, recode
from esrjax.shrinking.trial import Trial

logger = logging.getLogger(__name__)

_USUAL_SHARE = 0.75
_HEADER_GROWTH = 400  # Room for a line of history, and for other array names.


@dataclass(frozen=True)
class Report:
    """File sizes in bytes and, given data, mean errors in percent on photos held out from it.

    There is no `coding` if the model was left as it was, or only lost stages.
    """

    coding: Coding | None
    size_before: int
    size_after: int
    error_before: float | None = None
    error_unrefined: float | None = None
    error_after: float | None = None


def compress(
    model: Model,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    data: Dataset | None = None,
    max_size: int | None = None,
    rank: int | None = None,
    bits: int | None = None,
    atoms: int | None = None,
    sparsity: int | None = None,
) -> tuple[Model, Report]:
    """A smaller model, and a report on it.

    With neither settings nor a size, the model loses at least a quarter of its size.

    Args:
        model: A trained model, with any kind of leaves.
        method: `pca` or `sparse`. By default the settings decide, or else the best that fits.
        key: Decides the atoms of a dictionary, and the batches of refinement.
        data: With labelled images, a search goes by measured error and the result is refined.
            Without, it goes by an estimate from the leaves.
        max_size: Search for the best settings within so many bytes.
        rank: For `pca`, the components to keep.
        bits: For `pca`, the bits of each code.
        atoms: For `sparse`, the size of the dictionary.
        sparsity: For `sparse`, the atoms in each leaf.

    >>> small, report = esrjax.compress(esrjax.pretrained(), max_size=700_000, key=key)
    >>> report.size_after <= 700_000
    True
    """
    refuse_in_forked_child("compressing")
    original, size_before = model, len(to_bytes(model))
    settings = {"pca": (rank, bits), "sparse": (atoms, sparsity)}
    named = [name for name, given in settings.items() if given != (None, None)]
    check_choice("the method", method, (*settings, None))
    if len({method, *named} - {None}) > 1:
        raise InputError("rank and bits go with the method pca; atoms and sparsity, with sparse.")
    if max_size is not None and named:
        raise InputError("a size limit chooses the settings. Give one or the other.")
    if max_size is not None and size_before <= max_size:
        logger.info("The model already fits, so it is left as it is.")
        return model, Report(None, size_before, size_before)

    chosen: Method = "sparse" if "sparse" in (method, *named) else "pca"
    limit = int(_USUAL_SHARE * size_before) if max_size is None else max_size
    if not named and method is None and _is_mostly_units(model):
        model = _fewer_stages(model, limit)
        if (size := len(to_bytes(model))) <= limit:
            errors = [] if data is None else _errors_of(original, model, data, key)
            return model, Report(None, size_before, size, *errors)
    size_now = len(to_bytes(model))

    def size_of(coding: Coding) -> int:
        shapes = jax.eval_shape(lambda: recode(model, coding, key=key))
        return size_now - _array_bytes(model) + _array_bytes(shapes) + _HEADER_GROWTH

    if max_size is None:
        codings = [_given_coding(model, chosen, *settings[chosen])]
        size = size_of(codings[0])
        if not named and size > limit:  # The model is compressed already, or very small.
            codings = _largest_that_fit(model, chosen, size_of, limit)
        elif size >= size_before:
            raise InputError(
                f"{codings[0]} would take {shown_size(size)}, and the model takes "
                f"{shown_size(size_before)} now. Lower the settings, or give a size limit."
            )
    else:
        codings = _largest_that_fit(model, method, size_of, limit)
    trial = None if data is None else Trial.of(model, data, key=key)
    coding = _most_accurate(model, codings, trial, key)
    small, errors = recode(model, coding, key=key), []
    event = f"Compressed to {coding}"
    if trial:
        refined = trial.refined(small, key=key)
        errors = [trial.error(candidate) for candidate in (original, small, refined)]
        if errors[2] < errors[1]:
            small, event = refined, f"{event}, and refined on {trial.split.summary}"
        errors[2] = min(errors[1:])
    small = small.after(f"{event}.")
    return small, Report(coding, size_before, len(to_bytes(small)), *errors)


def _is_mostly_units(model: Model) -> bool:
    linear = model.stages.linear
    return bool(
        linear and linear.floor is not None and 2 * _array_bytes(linear) > _array_bytes(model)
    )


def _fewer_stages(model: Model, limit: int) -> Model:
    """Units lean on each other, so such a model does better to lose up to half of its stages."""
    excess = len(to_bytes(model)) + _HEADER_GROWTH - limit
    spare = math.ceil(excess / (_array_bytes(model.stages) / model.stage_count))
    return truncate(model, model.stage_count - min(spare, model.stage_count // 2))


def _errors_of(original: Model, small: Model, data: Dataset, key: PRNGKeyArray) -> list[float]:
    trial = Trial.of(original, data, key=key)
    return [trial.error(each) for each in (original, small, small)]


def _array_bytes(model: object) -> int:
    return sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(model))


def _full_rank(model: Model) -> int:
    table = model.stages.leaves
    return table.codes.width if isinstance(table, PcaTable) else 2 * model.landmarks


def _given_coding(model: Model, method: str, size: int | None, detail: int | None) -> Coding:
    if method == "pca":
        rank, bits = 32 if size is None else size, 4 if detail is None else detail
        if rank < 1 or not 2 <= bits <= 16:
            raise InputError("rank must be at least 1, and bits from 2 to 16.")
        rows = None
        if linear := model.stages.linear:
            units = 0 if linear.floor is None else int((linear.floor[0] > NO_FLOOR / 2).sum())
            rows = min(rank + units, linear.codes.shape[1])
        return Coding("pca", min(rank, _full_rank(model)), bits, rows)
    # In a small model, the paper's 512 atoms would outweigh the leaves.
    atoms = min(512, max(8, model.ferns_per_stage * 2**model.depth // 30)) if size is None else size
    sparsity = min(5, atoms) if detail is None else detail
    if not 1 <= sparsity <= min(atoms, 32) or atoms > 2**16:
        raise InputError("atoms must be from 1 to 65,536, and sparsity from 1 to atoms or 32.")
    return Coding("sparse", atoms, sparsity)


def _families(model: Model, method: Method | None) -> Iterator[list[Coding]]:
    """Runs of codings that differ only in `size`, from the smallest up."""
    linear_ranks: list[int | None] = [None]
    if model.stages.linear is not None:
        full = model.stages.linear.codes.shape[1]
        linear_ranks += sorted({max(1, round(full * share)) for share in (0.75, 0.5, 0.3, 0.1)})
    most = _full_rank(model)
    for linear in linear_ranks:
        for bits in (2, 3, 4, 5, 8) if method != "sparse" else ():
            per_word = 32 // bits
            ranks = {1, 2, 4, *range(per_word, most, per_word), most}
            yield [Coding("pca", rank, bits, linear) for rank in sorted(ranks) if rank <= most]
        for sparsity in (1, 3, 5, 8) if method != "pca" else ():
            yield [Coding("sparse", 2**power, sparsity, linear) for power in range(3, 11)]


def _largest_that_fit(
    model: Model, method: Method | None, size_of: Callable[[Coding], int], max_size: int
) -> list[Coding]:
    families = list(_families(model, method))
    fitting = [run[n - 1] for run in families if (n := bisect_right(run, max_size, key=size_of))]
    if not fitting:
        least = min(size_of(run[0]) for run in families)
        raise InputError(
            f"no setting fits in {shown_size(max_size)}: the smallest takes {shown_size(least)}. "
            "Train a model with fewer stages or ferns, as the preset `fast` has."
        )

    def outdone(coding: Coding) -> bool:
        def measures(c: Coding) -> tuple[float, ...]:
            return c.size, c.detail, c.linear_rank or float("inf")

        rivals = (measures(c) for c in fitting if c.method == coding.method and c != coding)
        return any(all(a >= b for a, b in zip(rival, measures(coding))) for rival in rivals)

    return [coding for coding in fitting if not outdone(coding)]


def _most_accurate(
    model: Model, codings: list[Coding], trial: Trial | None, key: PRNGKeyArray
) -> Coding:
    if len(codings) == 1:
        return codings[0]
    logger.info("Comparing %d settings that fit.", len(codings))
    whole = expanded(model.stages, model.stages)

    def loss(coding: Coding) -> float:
        stages = expanded(recode(model, coding, key=key).stages, model.stages)
        if trial:
            return trial.error(replace(model, stages=stages))
        return float(distortion(stages, whole))

    return min(codings, key=loss)

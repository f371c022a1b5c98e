"""Learning the uncertainty head from fits whose errors are known."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compress import take
from esrjax.cascade.model import Model
from esrjax.cascade.uncertainty import LARGEST_ERROR, MOTIONS, UncertaintyHead
from esrjax.learning.descent import Parameters, Standard, descend, falling_rate, random_weights
from esrjax.learning.fits import Fits
from esrjax.learning.population import Population

_MOST_UNITS = 32
_FITS_A_STEP, _MOST_STEPS = 6, 1500
_RATE = 0.01
_DECAY = 1.0
_NOISE = 1.0
_DECOYS_APART = 4


@jax.default_matmul_precision("highest")
def uncertainty_head(model: Model, fits: Fits, *, key: PRNGKeyArray) -> UncertaintyHead:
    """Gamma regression, which finds the mean of an error whose scatter grows with it.

    Where cross-validation gave fits of unseen images, those teach it: a small set's own fits are
    too good. It is then scaled so that its mean is right on the held-out fits.
    """
    import optax  # It takes a while to load, and aligning does not need it.

    teaching = jnp.where(fits.unseen.any(), fits.unseen | fits.held, fits.trained)
    teaching |= fits.decoy & (jnp.arange(len(teaching)) % _DECOYS_APART == 0)
    population, known = Population(teaching), ~jnp.isnan(fits.misses)
    misses = jnp.where(known, jnp.minimum(fits.misses, LARGEST_ERROR), 0)
    standard = Standard.of(fits.features, model.probes, population)
    usual = population.mean(fits.motions.mean(axis=2))
    motions = fits.motions - usual[None, :, None]
    level = jnp.log(population.mean(misses) / (population.mean(known) + 1e-9) + 1e-6)

    def loss(parameters: Parameters, inputs: Array, rows: Array) -> Array:
        own = take(motions, rows)
        active = jax.nn.relu(inputs @ parameters["weights"] + parameters["offsets"][None])
        logs = active @ parameters["basis"] + parameters["own"] @ own
        logs += (own.mean(axis=2) @ parameters["shared"])[:, None] + (level + parameters["bias"])[
            None
        ]
        return jnp.mean(take(known, rows) * (take(misses, rows) * jnp.exp(-logs) + logs))

    units, (for_units, for_descent) = min(4 + model.landmarks, _MOST_UNITS), jax.random.split(key)
    shapes = {"offsets": units, "basis": (units, model.landmarks), "bias": model.landmarks}
    shapes |= {"own": MOTIONS, "shared": MOTIONS}
    start = {name: jnp.zeros(shape, jnp.float32) for name, shape in shapes.items()}
    start["weights"] = random_weights(fits.features.shape[1], units, for_units)
    decays = {name: array.ndim > 1 for name, array in start.items()}
    steps = min(100 + len(teaching) // _FITS_A_STEP, _MOST_STEPS)
    found = descend(
        *(loss, start, fits.features, standard, population),
        optimiser=optax.adamw(falling_rate(_RATE, steps), weight_decay=_DECAY, mask=decays),
        steps=steps,
        noise=_NOISE,
        key=for_descent,
    )
    head = UncertaintyHead(
        standard.layer(found["weights"], found["offsets"], found["basis"], start["offsets"]),
        found["own"],
        found["shared"],
        level + found["bias"] - usual @ (found["own"] + found["shared"]),
        usual=level,
    )
    counted = known & fits.reference[:, None]
    expected = jax.vmap(head)(fits.features, fits.motions)
    ratio = (misses.sum(where=counted) + 1e-9) / (expected.sum(where=counted) + 1e-9)
    usual = jnp.exp(Population(fits.reference).mean(jnp.log(ratio * expected)))
    return replace(head, bias=head.bias + jnp.log(ratio), usual=usual)

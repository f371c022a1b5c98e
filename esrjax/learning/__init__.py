"""Learning a cascade, as pure functions over explicit state. `docs/jax.md` has recipes."""

from esrjax.features.channels import Channels as Channels
from esrjax.features.channels import Pixels as Pixels
from esrjax.features.gradients import Gradients as Gradients
from esrjax.learning import detection as detection
from esrjax.learning.algorithm import finish as finish
from esrjax.learning.algorithm import fit as fit
from esrjax.learning.algorithm import init as init
from esrjax.learning.algorithm import update as update
from esrjax.learning.examples import Examples as Examples
from esrjax.learning.selection import Candidates as Candidates
from esrjax.learning.selection import Shortlist as Shortlist
from esrjax.learning.selection import most_correlated as most_correlated
from esrjax.learning.state import State as State
from esrjax.learning.steps import Report as Report

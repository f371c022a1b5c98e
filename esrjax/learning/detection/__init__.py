"""Learning a detector, with the same `init`, `update` and `finish` as the cascade."""

from esrjax.learning.detection.algorithm import Report as Report
from esrjax.learning.detection.algorithm import Settings as Settings
from esrjax.learning.detection.algorithm import State as State
from esrjax.learning.detection.algorithm import finish as finish
from esrjax.learning.detection.algorithm import init as init
from esrjax.learning.detection.algorithm import update as update
from esrjax.learning.detection.scenes import Scenes as Scenes

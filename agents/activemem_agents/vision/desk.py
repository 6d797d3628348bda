"""The rendered desk."""

from activemem_vision.sim import *  # noqa: F403

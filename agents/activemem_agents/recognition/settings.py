"""The recognition agent's thresholds."""

import os
from dataclasses import dataclass, field

from pydantic import PositiveInt

from activemem_agents.recognition.keyframes import KeyframeSettings
from activemem_vision.recognition.gallery import NamingSettings
from activemem_vision.recognition.search import SearchSettings

_HALF_THE_CORES = max((os.cpu_count() or 1) // 2, 2)


@dataclass(frozen=True)
class RecognitionSettings:
    keyframes: KeyframeSettings = field(default_factory=KeyframeSettings)
    """Which frames are searched."""
    search: SearchSettings = field(default_factory=SearchSettings)
    """Where in a frame it looks closer."""
    naming: NamingSettings = field(default_factory=NamingSettings)
    """How a thing is compared with the taught objects."""
    cameras_at_once: PositiveInt = _HALF_THE_CORES
    """How many are searched at the same time: by default half the cores, and at least 2. More leaves others less."""

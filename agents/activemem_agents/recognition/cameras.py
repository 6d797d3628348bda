"""What recognition remembers of one camera between its keyframes."""

import math
from dataclasses import dataclass

from activemem import Blob, Frame
from activemem_agents.recognition.keyframes import Keyframes
from activemem_vision.arrays import Image
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.recognition.search import Search


@dataclass
class CameraSearch:
    keyframes: Keyframes
    search: Search | None = None
    unfinished: Image | None = None
    """The picture that was searched last, while it has places left to verify."""
    table: Blob | None = None
    tabled: list[Proposal] | None = None
    """The proposals that were handed on last, as `table`."""
    hands_on: bool = False
    """Whether an agent provides its candidates, as of the frame at `asked_s`."""
    asked_s: float = -math.inf
    original: str | None = None
    """That of the frame which `search` saw last."""
    busy_s: float = 0
    """How long the agent had been too busy for any frame, in all, when it took this camera's last."""
    _keyframe: Frame | None = None

    def wants(self, frame: Frame, *, posed: bool = False) -> bool:
        """Until it is `posed`, a frame may yet get a placement."""
        last = self._keyframe
        if last and last.stored and frame.stored and (frame.stored < last.stored or frame.id == last.id):
            return False
        pose, same = bool(frame.placement) or not posed, frame.original == self.original
        return self.keyframes.wants(frame.time_s, depth=bool(frame.depth), pose=pose, last=frame.last, same=same)

    def take(self, frame: Frame) -> bool:
        """Make it the keyframe. Returns whether it shows the same as the one before."""
        same, self._keyframe = frame.original == self.original, frame
        self.keyframes.take(frame.time_s, depth=bool(frame.depth), pose=bool(frame.placement), same=same)
        return same

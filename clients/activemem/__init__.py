"""A shared visual memory for robots and augmented reality: the client, and what an agent needs to run."""

from importlib import import_module
from typing import TYPE_CHECKING

from activemem._adjustments import Adjustments
from activemem._blocking import BlockingMemory, BlockingSubscription, BlockingTransaction
from activemem._errors import Conflict, CursorLost, LeaseLost, NotFound, NotSettled, Refused, Unauthorized, Unreachable
from activemem._joining import join
from activemem._memory import Memory
from activemem._profile import DEFAULT_PORT, Profile
from activemem._subscription import Event, Subscription
from activemem._teaching import Played
from activemem._transaction import Transaction, new_id
from activemem_schemas.document import Document, DocumentError
from activemem_schemas.element import Blob, Element
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.kinds.anchors import Anchor, Episode, Sighting
from activemem_schemas.kinds.cameras import Camera, Frame, Intrinsics, Placement, Pose
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.kinds.detections import Hypothesis, Observation, Sought
from activemem_schemas.kinds.inertial import Imu
from activemem_schemas.kinds.objects import ObjectModel, View
from activemem_schemas.kinds.planes import Mosaic, Plane
from activemem_schemas.kinds.worlds import Adjustment, Move
from activemem_schemas.names import literal, stable_id
from activemem_schemas.teaching import Recognized, Taught
from activemem_schemas.wire import Erased, Gap, Renamed, Written

if TYPE_CHECKING:
    from activemem._agent import Agent
    from activemem._base_agent import every, on
    from activemem._frame_history import FrameHistory, hypothesis_of
    from activemem._frame_input import DecodedFrame, FrameInput
    from activemem._runner import run_agent
    from activemem.settings import Tuning
else:
    # Only agents need these, and they would add to the time that every command takes to start.
    _LAZY = {
        "Agent": "_agent",
        "every": "_base_agent",
        "on": "_base_agent",
        "FrameHistory": "_frame_history",
        "hypothesis_of": "_frame_history",
        "DecodedFrame": "_frame_input",
        "FrameInput": "_frame_input",
        "run_agent": "_runner",
        "Tuning": "settings",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)

    def __dir__():
        return [*globals(), *_LAZY]


__all__ = [
    "DEFAULT_PORT",
    "ActiveMemError",
    "Adjustment",
    "Adjustments",
    "Agent",
    "Anchor",
    "Blob",
    "BlockingMemory",
    "BlockingSubscription",
    "BlockingTransaction",
    "Camera",
    "Candidate",
    "Conflict",
    "CursorLost",
    "DeadLetter",
    "DecodedFrame",
    "Document",
    "DocumentError",
    "Element",
    "Episode",
    "Erased",
    "Event",
    "Frame",
    "FrameHistory",
    "FrameInput",
    "Gap",
    "Hypothesis",
    "Imu",
    "InputError",
    "Intrinsics",
    "LeaseLost",
    "Memory",
    "Mosaic",
    "Move",
    "NotFound",
    "NotSettled",
    "ObjectModel",
    "Observation",
    "Placement",
    "Plane",
    "Played",
    "Pose",
    "Profile",
    "Recognized",
    "Refused",
    "Renamed",
    "Sighting",
    "Sought",
    "Subscription",
    "Taught",
    "Transaction",
    "Tuning",
    "Unauthorized",
    "Unreachable",
    "View",
    "Written",
    "every",
    "hypothesis_of",
    "join",
    "literal",
    "new_id",
    "on",
    "run_agent",
    "stable_id",
]

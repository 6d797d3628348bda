"""Webcams and network streams, which do not wait for their reader."""

from activemem_agents.camera.live.feed import LiveFeed

__all__ = ["LiveFeed"]

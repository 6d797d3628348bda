"""Teaches the objects and plays the story as a user would: through the memory's public calls."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from activemem import BlockingMemory
from activemem_agents.camera.publisher import Publisher
from activemem_agents.camera.source import Source
from activemem_cli.demo import story
from activemem_cli.terminal import note, progress
from activemem_vision.sim import Desk

_VIEWS = 4
PATIENCE_S = 1800
"""The first run downloads the networks."""


def teach(memory: BlockingMemory, *, wait: bool) -> None:
    """Teaching the same pictures again stores nothing, so a second call can wait for the first."""
    desk = Desk(seed=1)
    for label in progress(story.TAUGHT, "Learning") if wait else story.TAUGHT:
        for image, box in desk.teaching_views(label, _VIEWS):
            memory.teach(label, image, box=box, wait=wait)


def play(memory: BlockingMemory, recording: Path) -> datetime:
    """In lockstep, so that a slow machine takes longer and still misses nothing. Returns the story's start."""
    captions, told = list(story.CAPTIONS), set[str]()
    start: datetime = memory.now().replace(microsecond=0)
    with Source(recording) as source:
        publisher = Publisher(memory, source, lockstep=True, start=start)
        for number, capture in enumerate(progress(source, "Watching", source.frame_count)):
            if captions and capture.time_s >= captions[0][0]:
                note(f"  {capture.time_s:2.0f} s  {captions.pop(0)[1]}")
            time.sleep(max((start + timedelta(seconds=capture.time_s) - memory.now()).total_seconds(), 0))
            publisher.publish(capture)
            if (number + 1) % story.FPS == 0:
                for news in _news(memory, told):
                    note(f"          remembered: {news}")
    return start


def _news(memory: BlockingMemory, told: set[str]) -> Iterator[str]:
    for episode in memory.episodes():
        if episode.id not in told:
            told.add(episode.id)
            yield f"{episode.label} {episode.type}"

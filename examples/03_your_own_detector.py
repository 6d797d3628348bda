"""A detector of red things. Anchoring turns what it finds into anchors and episodes: `activemem where "red thing"`."""

import cv2

from activemem import Agent, Event, Frame, Hypothesis, Observation, on


class RedDetector(Agent):
    @on("/frame", latest=True)
    async def look(self, event: Event) -> None:
        frame = event.read(Frame)
        if (image := await self.frames.image(frame)) is None:  # it has expired
            return
        red = cv2.inRange(image, (0, 0, 150), (80, 80, 255))
        boxes = [patch[:4] for patch in cv2.connectedComponentsWithStats(red)[2][1:] if patch[4] > 400]
        async with self.memory.transaction() as transaction:
            for box in boxes:
                transaction.insert(Hypothesis.of(frame, label="red thing", box=box, score=0.9))
            # Also when nothing was found: only this tells anchoring that a thing is no longer there.
            transaction.insert(Observation.of(frame, ["red thing"]))


RedDetector.run()

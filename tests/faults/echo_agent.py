"""Answers each job with one echo, in the transaction that moves its cursor."""

import asyncio
import math
from contextlib import suppress

from activemem import Agent, Refused, on, run_agent
from activemem_cli import supervision


class Echo(Agent):
    @on("/job", resume=True)
    async def answer(self, event):
        while not event.gone:  # an erased document's tombstone comes whatever the XPath
            transaction = self.memory.transaction(completes=event)
            transaction.insert(f"<echo job='{event.id}'/>", layer="episodic")
            try:
                await transaction.commit()
                return
            except Refused as refusal:
                if refusal.problem.code != "disk-full":
                    raise
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    supervision.hold_if_supervised()
    while True:  # the server may be down, or stopping, just as this starts
        with suppress(Refused):  # no lease is granted on a full disk; `activemem up` would restart it too
            asyncio.run(run_agent(Echo, wait_s=math.inf))

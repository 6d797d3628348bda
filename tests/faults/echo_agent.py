"""Answers each job with one echo, in the transaction that moves its cursor."""

import asyncio
from contextlib import suppress

from activemem import Agent, Refused, on
from activemem_cli import lifeline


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
    lifeline.hold_if_supervised()
    while True:
        with suppress(Refused):  # no lease is granted on a full disk; `activemem up` would restart it too
            Echo.run()
            break

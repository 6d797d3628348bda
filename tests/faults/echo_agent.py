"""Answers each job with one echo, in the transaction that moves its cursor."""

import asyncio

from activemem import Agent, Refused, on
from activemem_cli import lifeline


class Echo(Agent):
    @on("/job", resume=True)
    async def answer(self, event):
        while True:
            transaction = self.memory.transaction(completes=event)
            transaction.insert(f"<echo job='{event.id}'/>", layer="episodic")
            try:
                return await transaction.commit()
            except Refused as refusal:
                if refusal.problem.code != "disk-full":
                    raise
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    lifeline.hold_if_supervised()
    Echo.run()

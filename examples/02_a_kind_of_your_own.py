"""An agent that leaves a reminder for each thing that was taken away, even while the agent was not running."""

from activemem import Agent, Document, Event, on


class Reminder(Document, layer="episodic", xmlns="urn:example:reminders"):
    label: str
    done: bool = False


class Reminders(Agent):
    async def start(self) -> None:
        # The first run needs the right to manage the memory: `activemem grant NAME manage`.
        await self.memory.register(Reminder)  # its XSD, made from the class; `activemem schema` takes a written one

    @on("/episode[@type='removed']", actions=["insert"], resume=True)
    async def remind(self, event: Event) -> None:
        # The reminder and the agent's cursor are stored together, so a crash neither loses nor repeats one.
        async with self.memory.transaction(completes=event) as transaction:
            transaction.insert(Reminder(label=event.document.label), derived_from=[event.id])


Reminders.run()

"""An agent with settings: `activemem agent 08_an_agent_with_settings.py --label cup`, or the same with `python`."""

from dataclasses import dataclass

from activemem import Agent, Episode, Event, Tuning, on


@dataclass
class Watchdog(Agent):
    """Says when one object is taken away."""

    label: str
    """The object to watch. Copies for different objects work side by side."""
    message: Tuning[str] = "is gone"
    """What to say of it."""

    @on("/episode[@type='removed']", actions=["insert"], resume=True)
    async def bark(self, event: Event) -> None:
        if event.read(Episode).label == self.label:
            print(f"The {self.label} {self.message}.", flush=True)


Watchdog.run()

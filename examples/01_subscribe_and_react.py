"""Print a line whenever something is taken away."""

import asyncio

from activemem import Memory


async def main() -> None:
    async with Memory.connect() as memory, memory.subscribe("/episode[@type='removed']", actions=["insert"]) as events:
        print("Listening.", flush=True)
        async for event in events:
            print(f"The {event.document.label} is gone.", flush=True)


asyncio.run(main())

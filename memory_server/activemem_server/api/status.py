"""The state of the server and its agents."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from activemem_schemas.wire import PROTOCOL, AgentList, Grant, Health, Heartbeat, Status
from activemem_server.api.services import VERSION, Caller, Use

router = APIRouter(tags=["status"])

_LONGEST_WAIT_S = 600


@router.get("/health")
async def health(services: Use) -> Health:
    """Answers once the server takes writes. A standby gives 503."""
    now, memory = datetime.now(UTC), services.journal.memory
    return Health(version=VERSION, protocol=PROTOCOL, time=now, memory=memory, servers=services.servers)


@router.get("/v1/status")
async def status(services: Use, wait: Annotated[float, Query(ge=0, allow_inf_nan=False)] = 0) -> Status:
    """Waits up to `wait` seconds (600 at most) for `settled`: all expected agents run, and all are caught up."""
    await services.agents.wait_until_settled(min(wait, _LONGEST_WAIT_S))
    return services.status()


@router.get("/v1/agents")
async def list_agents(services: Use) -> AgentList:
    return AgentList(agents=services.agents.statuses())


@router.post("/v1/agents", response_model_exclude_defaults=True)
async def heartbeat(services: Use, client: Caller, beat: Heartbeat) -> Grant:
    """Each copy of an agent calls this every second, and works while the answer holds a lease."""
    return await services.agents.hear(beat, client)


@router.delete("/v1/agents/{instance}", status_code=204)
async def dismiss_agent(services: Use, client: Caller, instance: str) -> None:
    """Gives up the lease, so that a standby can take over at once."""
    await services.agents.dismiss(instance, client)


@router.post("/v1/dead-letters/{id}/replay", status_code=202, response_class=Response)
async def replay_dead_letter(services: Use, id: str) -> None:
    """Asks its agent to handle the event again. It then removes the dead letter, or replaces it with the new error."""
    services.dead_letters.replay(id)

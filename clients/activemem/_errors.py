"""What a call to the memory can raise."""

from activemem_schemas.errors import ActiveMemError
from activemem_schemas.wire import Problem, Status


class Unreachable(ActiveMemError):
    """No server answered. A write that ends with this may or may not have been applied."""


class NotSettled(ActiveMemError):
    """Some agents are not running, or still have input to deal with."""

    def __init__(self, status: Status, timeout_s: float) -> None:
        behind = ", ".join(
            f"{agent.name} is {f'{agent.lag} behind' if agent.state == 'running' else agent.state}"
            + (f" ({agent.last_error})" if agent.last_error else "")
            for agent in status.agents
            if not agent.caught_up and agent.state != "standby"
        )
        super().__init__(f"the agents have not caught up after {timeout_s:g} s: {behind}")


class Refused(ActiveMemError):
    """The server said no; `problem.code` says why."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


class Unauthorized(Refused):
    """The token is unknown or revoked, or lacks the right."""


class NotFound(Refused):
    """There is no such document or blob, or it has expired."""


class Conflict(Refused):
    """Somebody else changed the document, took its id, or removed what it refers to."""


class LeaseLost(Refused):
    """Another copy of this agent has taken its place."""


class CursorLost(Refused):
    """A subscription cannot go on without a gap: its history was trimmed, or this is another memory."""


_BY_CODE: dict[str, type[Refused]] = {
    "unauthorized": Unauthorized,
    "forbidden": Unauthorized,
    "not-found": NotFound,
    "stale": Conflict,
    "exists": Conflict,
    "missing-blob": Conflict,
    "missing-source": Conflict,
    "lease-lost": LeaseLost,
    "cursor-lost": CursorLost,
}


def refusal(problem: Problem) -> Refused:
    return _BY_CODE.get(problem.code, Refused)(problem)

import re
from typing import Annotated

import typer

from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.policies import Policy
from activemem_schemas.wire import PolicyPreview

app = typer.Typer(no_args_is_help=True, help="Tell the memory what it may forget.")

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def _amount(text: str, units: dict[str, int], option: str) -> float:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    scale = {unit.lower(): scale for unit, scale in units.items()}.get(found[2]) if found else None
    if not found or not scale:
        raise InputError(f"{option} takes a number and one of the units {', '.join(units)}; not {text!r}")
    return float(found[1]) * scale


def _spelled(amount: float, units: dict[str, int]) -> str:
    unit = max((unit for unit in units if amount % units[unit] == 0), key=units.__getitem__, default=next(iter(units)))
    return f"{amount / units[unit]:.12g} {unit}"


def _conditions(policy: Policy) -> str:
    parts = []
    if policy.older_than_s is not None:
        parts.append(f"older than {_spelled(policy.older_than_s, _SECONDS)}")
    if policy.reliability_below is not None:
        parts.append(f"reliability below {policy.reliability_below:g}")
    if policy.keep_newest is not None:
        parts.append(f"beyond the newest {policy.keep_newest:,}")
    if policy.keep_bytes is not None:
        parts.append(f"beyond the newest {_spelled(policy.keep_bytes, _BYTES)}")
    return " and ".join(parts)


@app.command()
def add(
    xpath: str,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 90min, 12h, 30d or 4w.")] = None,
    reliability_below: Annotated[float | None, typer.Option(min=0, max=1, help="By the root's @reliability.")] = None,
    keep_newest: Annotated[int | None, typer.Option(min=0, help="Spare this many of the matches.")] = None,
    keep_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Spare the newest 500MB, say.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what it would forget now.")] = False,
    json: JsonOption = False,
) -> None:
    """From now on, forget the matches that meet every condition, unless a kept document is derived from them."""
    if (older_than, reliability_below, keep_newest, keep_size) == (None,) * 4:
        raise InputError("a policy needs a condition: --older-than, --reliability-below, --keep-newest or --keep-size")
    policy = Policy(
        match=xpath,
        older_than_s=None if older_than is None else _amount(older_than, _SECONDS, "--older-than"),
        reliability_below=reliability_below,
        keep_newest=keep_newest,
        keep_bytes=None if keep_size is None else round(_amount(keep_size, _BYTES, "--keep-size")),
    )
    memory = connect()
    reply = memory.request("POST", "/v1/policies/preview", content=policy.to_xml().encode(), timeout=None)
    counts = PolicyPreview.model_validate_json(reply.content).documents
    id = None if dry_run else memory.insert(policy).id
    if json:
        print_json({"id": id, "documents": counts})
        return
    if id:
        say(id)
    now = ", ".join(f"{kind} {count:,}" for kind, count in sorted(counts.items())) or "nothing"
    note(f"It {'would forget' if dry_run else 'forgets'} now: {now}.")


@app.command("list")
def list_(json: JsonOption = False) -> None:
    """Show the policies that are in force."""
    policies = connect().find(Policy)
    if json:
        hidden = {"revision", "stored", "source", "time", "derived_from", "ttl_s"}
        print_json({"policies": [policy.model_dump(exclude=hidden) for policy in policies]})
    elif policies:
        print_table(("id", "forgets", "when"), ((each.id, each.match, _conditions(each)) for each in policies))
    else:
        note("There are no policies: only a document's own m:ttl makes the memory forget it.")


@app.command()
def remove(id: str) -> None:
    """End a policy."""
    memory = connect()
    memory.remove(memory.get(id, Policy).id)
    note(f"Removed the policy {id}")

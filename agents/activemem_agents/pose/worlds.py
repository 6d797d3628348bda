"""What the memory knows of a world's name: whether it is taken, and whether anything lies in it."""

import itertools

from activemem import Memory, literal

UNNAMED = "map"
"""The first world that has neither a board nor a name from its user."""
_CLAIMS = ("/map[@world={0}]", "/landmark[@world={0}]", "/camera[@world={0}]", "/link[@basis='merge' and @other={0}]")
"""Each says that a world of this name has another frame than a new map's."""
_FROM_USERS = (
    "/anchor[@world={0}]",
    "/plane[@name and @world={0}]",
    "/link[@basis='user' and (@world={0} or @other={0})]",
)
_CONTENTS = (
    "/anchor[@world={0}]",
    "/plane[@world={0}]",
    "/link[@basis!='merge' and (@world={0} or @other={0})]",
    "/candidate[@world={0}]",
)


async def free_name(memory: Memory, named: str | None) -> str:
    """For a map without a board: `named` or `map`, then with `-2` and so on.

    Positions that have outlived their map keep its name taken, unless the user asks for that very name.
    """
    stem = named or UNNAMED
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        if not await _any(memory, _CLAIMS, name) and (name == named or not await _any(memory, _CONTENTS, name)):
            break
    return name


async def worth_of(memory: Memory, world: str) -> int:
    """2 if it holds what a user has taught, named or linked, 1 if only what any glance leaves, and 0 if nothing."""
    return 2 if await _any(memory, _FROM_USERS, world) else int(await _any(memory, _CONTENTS, world))


async def _any(memory: Memory, xpaths: tuple[str, ...], world: str) -> bool:
    for xpath in xpaths:
        if [each async for each in memory.find_xml(xpath.format(literal(world)), fleeting=False, limit=1)]:
            return True
    return False

"""What the MCP tools share: strict arguments, errors that a model can act on, and answers of a bounded size."""

import asyncio
import io
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, Tool

from activemem import Memory, NotFound
from activemem_cli.formatting import marked
from activemem_schemas.answers import Picture
from activemem_schemas.errors import ActiveMemError

MOST_CHARACTERS, MOST_PICTURES, LONGEST_SIDE_PX = 16_000, 4, 768
_PATIENCE_S = 5

Reply = list[str | Image]


class StrictServer(MCPServer[None]):
    """The SDK passes over an argument that a tool does not have. A model would take the answer for a filtered one."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        for known in (tool.input_schema["properties"] for tool in await self.list_tools() if tool.name == name):
            if unknown := [each for each in arguments if each not in known]:
                raise ToolError(f"{name} has no argument {unknown[0][:100]!r}: it takes {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


@asynccontextmanager
async def connected() -> AsyncIterator[Memory]:
    """Anew for each call: the memory may be started, restarted or joined long after the assistant."""
    try:
        async with Memory.connect(patience_s=_PATIENCE_S) as memory:
            yield memory
    except ActiveMemError as error:
        raise ToolError(str(error)) from None


async def reply(memory: Memory, text: str, pictures: Sequence[tuple[str, Picture | None]] = ()) -> Reply:
    """The text, and then each of the first pictures under its caption."""
    if len(text) > MOST_CHARACTERS:
        text = text[:MOST_CHARACTERS].rpartition("\n")[0] + "\nThe rest is cut off: ask more narrowly."
    parts: Reply = [text]
    kept = [(caption, picture) for caption, picture in pictures if picture]
    for caption, picture in kept[:MOST_PICTURES]:
        try:
            jpeg = await asyncio.to_thread(_jpeg, await memory.read(picture.sha256), picture)
        except (NotFound, OSError):  # erased meanwhile, or a blob that is no picture
            parts.append(f"{caption}: its picture cannot be read.")
        else:
            parts += [f"{caption}{', in the yellow box' * bool(picture.box)}:", Image(data=jpeg, format="jpeg")]
    if len(kept) > MOST_PICTURES:
        parts.append(f"These are {MOST_PICTURES} of {len(kept)} pictures.")
    return parts


def _jpeg(data: bytes, picture: Picture) -> bytes:
    file = io.BytesIO()
    marked(data, picture.box, LONGEST_SIDE_PX).save(file, "JPEG", quality=80)
    return file.getvalue()

"""`activemem mcp` as a process, asked by the SDK's own client."""

import base64
import io

from mcp import Client, StdioServerParameters
from PIL import Image

from activemem_cli.mcp_server import LONGEST_SIDE_PX, MOST_CHARACTERS, MOST_PICTURES
from tests import harness
from tests.server.room import KeyFinder, anchor, documents


def assistant(server):
    program, *arguments = harness.COMMAND
    return Client(StdioServerParameters(command=program, args=[*arguments, "mcp"], env=server.env))


async def call(client, tool, **arguments):
    """Whether it failed, its text, and its pictures."""
    result = await client.call_tool(tool, arguments)
    pictures = [Image.open(io.BytesIO(base64.b64decode(each.data))) for each in result.content if each.type == "image"]
    return result.is_error, "\n".join(each.text for each in result.content if each.type == "text"), pictures


async def test_an_assistant_asks_every_question_and_changes_nothing(memory, server, run_agent, tmp_path):
    async with memory.transaction() as transaction:
        for document in (*documents(), *(anchor(f"{n} box", (9, n, 0)) for n in range(130))):
            transaction.insert(document)
    await run_agent(KeyFinder)
    revision = (await memory.status()).revision
    async with assistant(server) as client:
        tools = (await client.list_tools()).tools
        assert all(each.annotations.read_only_hint and each.description for each in tools)
        assert all("description" in one for each in tools for one in each.input_schema["properties"].values())

        failed, text, (picture,) = await call(client, "where", label="White mug")
        assert not failed and "(0.00, 0.00, 2.00) m in world 'w'" in text
        assert picture.size == (LONGEST_SIDE_PX, 432)
        red, green, blue = picture.getpixel((190, 120))  # the left edge of the box, scaled
        assert min(red, green) > blue and picture.getpixel((240, 120))[2] > 240

        asked = {
            "where": ({"label": "keys"}, "these are guesses", 3),
            "objects": ({"at": "2025-03-01T09:05Z"}, "The flower mug was", 0),
            "worlds": ({}, "w: metres, up is unknown", 0),
            "episodes": ({"label": "mug", "limit": 1}, "The flower mug moved 75 cm", 1),
            "changes": ({"since": "2025-03-01T09:06Z", "pictures": False}, "The pen was removed", 0),
            "search": ({"query": "keys"}, "score 0.80, id far-keys", 3),
            "near": ({"object": "white mug", "radius_m": 0.3}, "30 cm: the journal", 1),
            "nearest": ({"kind": "mug", "point": [0.9, 0, 2]}, "10 cm: the flower mug", 1),
            "visible": ({"camera": "Head-1", "pose": [0, 0, 0, 0, 0, 0, 1]}, "pixel (394, 240)", 0),
        }
        assert asked.keys() == {each.name for each in tools}
        for tool, (arguments, part, count) in asked.items():
            failed, text, pictures = await call(client, tool, **arguments)
            assert (failed, part in text, len(pictures)) == (False, True, count), text

        _, text, pictures = await call(client, "where", label="box")
        assert "cut off" in text and len(text) < MOST_CHARACTERS + 500 and len(pictures) == MOST_PICTURES
        picture.save(tmp_path / "private.jpg")
        assert await call(client, "search", query=str(tmp_path / "private.jpg")) == (
            False,
            "Nothing like that has been seen.",
            [],
        )
        for tool, arguments, part in (
            ("where", {"label": "mug", "at": "teatime"}, "teatime"),
            ("where", {"label": "mug", "place": "desk"}, "no argument 'place'"),
            ("where", {"label": " "}, "cannot be empty"),
            ("near", {"object": "mug"}, "fits 2 things"),
            ("forget", {"label": "pen"}, "Unknown tool"),
        ):
            failed, text, _ = await call(client, tool, **arguments)
            assert failed and part in text, text
    assert (await memory.status()).revision == revision


async def test_it_starts_before_the_memory_does(tmp_path):
    later = harness.Server(tmp_path)
    async with assistant(later) as client:
        failed, text, _ = await call(client, "objects")
        assert failed and "activemem up" in text
        with later:
            assert not (await call(client, "objects"))[0]

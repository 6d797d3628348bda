"""The whole server as a process, with its BaseX, and the commands that look after it."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from unittest import SkipTest

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.specs.openapi import checks

from activemem import Conflict, Refused
from activemem_schemas.element import Blob
from activemem_schemas.kinds.objects import View
from tests.harness import PATIENCE_S, until
from tests.pictures import png


def note(id, attributes="", text=""):
    return f"<note xmlns:m='urn:activemem' m:layer='episodic' m:id='{id}' {attributes}>{text}</note>"


def files_with(server, text):
    found = []
    for path in (*server.data.rglob("*"), server.log):
        with suppress(FileNotFoundError):  # the index renews its files as it goes
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path.name)
    return found


async def store(memory, *documents):
    for xml in documents:
        await memory.request("POST", "/v1/documents", content=xml, headers={"Idempotency-Key": xml[-150:]})


async def test_forget_leaves_no_trace_of_an_object(server, memory, cli):
    start = (await memory.status()).revision
    shared, own = Blob.of(png("a picture of both", mode="I;16")), Blob.of(png("pixels of the zanzibar cup"))
    view = await memory.insert(View(label="zanzibar cup", image=own, depth=shared))
    pen = await memory.insert(View(label="pen", image=shared))
    await store(
        memory,
        note("removed", "label=' Zanzibar  CUP'"),
        note("derived", f"m:from='{view.id}'", "zanzibar"),
        note("twice", "m:from='derived'", "zanzibar"),
        note("mixed", f"m:from='{view.id} {pen.id}'"),
        note("renamed", "label='zanzibar cup'"),
        note("brief", "m:fleeting='true' label='zanzibar cup'"),
    )
    await memory.remove("removed")
    await memory.replace(note("renamed", "label='mug'"), id="renamed")
    assert await memory.query("count($memory/*)") == ["6"]
    assert files_with(server, "zanzibar")

    async with memory.subscribe("/view") as live:
        done = cli("forget", "Zanzibar Cup", "--json")
        event = await live.next()
    assert (event.action, event.id, event.xml) == ("remove", view.id, None)
    erased = {"label": "zanzibar cup", "documents": {"view": 1, "note": 2}, "blobs": 1, "blanked": 0, "remains": None}
    assert json.loads(done.stdout) == erased
    assert "Backups" in done.stderr
    assert files_with(server, "zanzibar") == files_with(server, "Zanzibar") == files_with(server, server.token) == []
    assert [each.id async for each in memory.find_xml()] == [pen.id, "mixed", "renamed"]
    assert await memory.query("count($memory/*)") == ["3"]
    assert await memory.read(shared.sha256) == shared.data
    async with memory.subscribe("/unrelated", after=start) as replay:
        event = await replay.next()
    assert (event.action, event.id, event.xml) == ("remove", view.id, None)

    await store(memory, note("renamed", "label='zanzibar cup'"))  # a retry, which must not be applied again
    assert await memory.query("count($memory/*[@label='zanzibar cup'])") == ["0"]


async def test_agents_cannot_bring_a_forgotten_object_back_but_a_person_can(server, memory):
    await memory.insert(note("first", "label='a/b'"))
    await memory.request("DELETE", "/v1/objects/a%2Fb")
    async with server.connect(agent="late") as agent:
        with pytest.raises(Conflict, match="forgotten"):
            await agent.insert(note("late", "label='a/b'"))
        await agent.insert(note("guess", "label='a/b' m:fleeting='true'"))
        assert [each async for each in memory.find_xml("/note")] == []
        request = await memory.insert(note("request"))
        await agent.insert(note("taught", "label='a/b'"), derived_from=[request.id])
        await agent.insert(note("seen", "label='a/b'"))
    with pytest.raises(Refused, match="nothing with the label"):
        await memory.request("DELETE", "/v1/objects/unknown")


async def test_a_policy_from_the_shell_takes_effect_by_itself(memory, cli):
    await memory.insert(note("old"), time=datetime(2001, 1, 1, tzinfo=UTC))
    young = await memory.insert(note("young"))
    assert "units" in cli("policy", "add", "/note", "--older-than", "3m", check=False).stderr
    assert "note 1" in cli("policy", "add", "/note", "--older-than", "30d").stderr

    async def only_the_young_is_left():
        return [each.id async for each in memory.find_xml("/note", fleeting=False)] == [young.id]

    await until(only_the_young_is_left)
    assert "older than 30 d" in cli("policy", "list").stdout


async def test_a_schema_from_the_shell_is_enforced(memory, cli, tmp_path):
    (file := tmp_path / "tag.xsd").write_text(
        "<schema xmlns='http://www.w3.org/2001/XMLSchema' targetNamespace='urn:lab'>"
        "<element name='tag' type='int'/></schema>"
    )
    cli("schema", "add", file, "--layer", "feature")
    with pytest.raises(Refused, match="not a valid"):
        await memory.insert("<tag xmlns='urn:lab'>seven</tag>")
    assert 'name="tag"' in cli("schema", "show", "tag").stdout


def test_every_call_answers_as_the_openapi_document_says(server):
    api = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    conformance = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
    token = {"Authorization": f"Bearer {server.token}"}
    examples = int(os.environ.get("ACTIVEMEM_FUZZ_EXAMPLES", 4))

    def try_out(operation, mode):
        @settings(max_examples=examples, phases=[Phase.generate])
        @given(operation.as_strategy(generation_mode=mode))
        def call(case):
            if isinstance(case.query, dict):
                case.query.pop("wait", None)  # the made-up agents never catch up
            response = case.call(server.url, session=session, headers=token, timeout=PATIENCE_S)
            assert response.status_code != 500, response.text
            case.validate_response(response, checks=conformance)

        with suppress(Unsatisfiable, SkipTest):  # a call with no input cannot be given a wrong one
            call()

    with requests.Session() as session:
        session.trust_env = False
        for operation in api.get_all_operations():
            if operation.ok().path.startswith("/v1") and operation.ok().path != "/v1/events":  # it never ends
                for mode in schemathesis.GenerationMode:
                    try_out(operation.ok(), mode)
    assert server.http.get("/v1/status").is_success
    assert "Traceback" not in server.log.read_text()

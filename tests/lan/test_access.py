"""TLS, invitations and revocation, with the server kept to loopback."""

import dataclasses
import json
import os
from datetime import timedelta

import httpx
import pytest

import activemem
from activemem import Memory, Profile, Unauthorized, Unreachable
from activemem_schemas.invitation import Invitation, Rights, read_certificate
from activemem_schemas.problems import Refusal
from activemem_server.auth import members
from activemem_server.auth.access import Access, Client, digest
from activemem_server.auth.certificate import own_certificate
from activemem_server.storage.private import PrivateFiles
from tests.harness import Server, free_port, run


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lan"), tls=True) as running:
        yield running


def invite(server, name, **options):
    reply = server.http.post("/v1/invitations", json={"name": name, **options})
    issued = reply.raise_for_status().json()
    return Invitation(tuple(issued["addresses"]), issued["port"], issued["code"], issued["fingerprint"])


def test_a_laptop_joins_with_one_command_and_writes_under_its_own_name(server, tmp_path):
    laptop = os.environ | {"ACTIVEMEM_PROFILE": str(tmp_path / "profile.json")}
    invitation = server.cli("invite", "Zoës laptop").stdout
    assert "as Zoës laptop" in run("join", invitation, env=laptop).stdout
    id = run("put", "-", "--layer", "episodic", input="<note/>", env=laptop).stdout.strip()
    assert 'source="Zoës laptop"' in server.http.get(f"/v1/documents/{id}").text
    assert "has been used" in run("join", invitation, env=laptop, check=False).stderr
    token = json.loads((tmp_path / "profile.json").read_text())["token"]
    assert "Zoës laptop  read, write  joined" in server.cli("clients").stdout
    for secret in (token, Invitation.parse(invitation).code, server.token):
        assert secret not in (server.data / "clients.json").read_text() + server.log.read_text()
    server.cli("revoke", "zoës laptop")
    assert "token" in run("status", env=laptop, check=False).stderr


async def test_revoking_ends_open_websockets_and_outlasts_a_restart(server):
    profile, _ = await activemem.join(str(invite(server, "guest")))
    kept, _ = await activemem.join(str(invite(server, "kept")))
    async with Memory.connect(profile=profile) as guest, guest.subscribe("/nothing") as events:
        await guest.insert("<note/>", layer="episodic")
        server.http.delete("/v1/clients/guest").raise_for_status()
        with pytest.raises(Unauthorized):
            await events.next()
        with pytest.raises(Unauthorized):
            await guest.insert("<note/>", layer="episodic")
    server.kill()
    server.start()
    async with Memory.connect(profile=profile) as guest, Memory.connect(profile=kept) as other:
        await other.insert("<note/>", layer="episodic")
        with pytest.raises(Unauthorized):
            await guest.status()


async def test_a_reader_cannot_write_and_no_guest_can_invite(server):
    reader, _ = await activemem.join(str(invite(server, "reader", read_only=True)))
    writer, _ = await activemem.join(str(invite(server, "writer")))
    async with Memory.connect(profile=reader) as memory:
        assert await memory.query("1 + 1") == ["2"]
        with pytest.raises(Unauthorized, match="only read"):
            await memory.insert("<note/>", layer="episodic")
    async with Memory.connect(profile=writer) as memory:
        for method, path, body in (
            ("POST", "/v1/invitations", {"name": "friend"}),
            ("GET", "/v1/clients", None),
            ("PUT", "/v1/clients/writer/rights", {"manage": True}),
            ("DELETE", "/v1/clients/reader", None),
        ):
            with pytest.raises(Unauthorized, match="only the owner"):
                await memory.request(method, path, json=body)


async def test_the_owner_grants_and_withdraws_the_right_to_manage(server):
    helper, joined = await activemem.join(server.cli("invite", "lab helper", "--manage").stdout)
    assert joined.manage and "read, write, manage" in server.cli("clients").stdout
    async with server.connect() as owner, Memory.connect(profile=helper) as memory:
        first, second = [(await owner.insert("<note/>", layer="episodic")).id for _ in range(2)]
        await memory.remove(first)
        assert "may read, write." in server.cli("grant", "Lab Helper", "write").stdout
        with pytest.raises(Unauthorized, match="activemem grant 'lab helper' manage"):
            await memory.remove(second)  # on the websocket that is open since the first
        server.http.put("/v1/clients/lab helper/rights", json={"read_only": True}).raise_for_status()
        with pytest.raises(Unauthorized, match="only read"):
            await memory.insert("<note/>", layer="episodic")
        server.http.put("/v1/clients/lab helper/rights", json={"manage": True}).raise_for_status()
        await memory.remove(second)
    both = {"manage": True, "read_only": True}
    assert "choose one" in server.http.put("/v1/clients/lab helper/rights", json=both).json()["detail"]


def test_rights_outlast_a_restart_and_a_client_from_before_them_does_not_manage(tmp_path):
    entry = {"name": "old", "read_only": False, "joined": True, "since": "2026-01-01T00:00:00Z", "digest": digest("t")}
    (tmp_path / "clients.json").write_text(json.dumps([entry]))
    invited = members.Members(PrivateFiles(tmp_path), access := Access("token"))
    assert access.client_of("t") == Client("old", read_only=False, manage=False)
    invited.grant("old", Rights(manage=True))
    members.Members(PrivateFiles(tmp_path), access := Access("token"))
    assert access.client_of("t").manage


async def test_a_server_with_another_certificate_gets_neither_code_nor_token(server, tmp_path):
    invitation = invite(server, "careful")
    with pytest.raises(Unreachable, match="is not at"):
        await activemem.join(str(dataclasses.replace(invitation, fingerprint="a" * 52)))
    other = Profile(url=server.url, token="t", certificate=read_certificate(own_certificate(tmp_path, "127.0.0.1")[0]))
    with pytest.raises(Unreachable, match="certificate that is not trusted"):
        async with Memory.connect(profile=other):
            pass
    assert (await activemem.join(str(invitation)))[1].name == "careful"


def test_an_invitation_can_name_a_forwarded_port(server):
    invitation = Invitation.parse(server.cli("invite", "far", "--address", "https://lab.example:8443/").stdout)
    assert (invitation.addresses, invitation.port) == (("lab.example",), 8443)


def test_there_is_no_way_in_without_tls(server):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{server.port}/health", trust_env=False)


def test_an_invitation_expires_and_nobody_else_can_be_the_owner(tmp_path, monkeypatch):
    invited = members.Members(PrivateFiles(tmp_path), Access("token"))
    code = invited.invite("late", Rights())
    with pytest.raises(Refusal, match="has access already"):
        invited.invite("Owner", Rights())
    monkeypatch.setattr(members, "INVITATION_LIFE", timedelta(days=-1))
    with pytest.raises(Refusal, match="expired"):
        invited.admit(code)


def test_a_weak_token_is_not_put_on_a_network(tmp_path):
    arguments = ["serve", "--lan", "--host", "127.0.0.1", "--data", tmp_path, "--port", free_port()]
    assert "at least 20" in run(*arguments, env=os.environ | {"ACTIVEMEM_TOKEN": "secret"}, check=False).stderr

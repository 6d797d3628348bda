"""What a client may do to others' documents, if it does not manage the memory."""

import pytest

from activemem_server.auth.access import Client, digest
from tests.pictures import png

XSD = "<schema xmlns='http://www.w3.org/2001/XMLSchema' targetNamespace='urn:lab'><element name='tag'/></schema>"
POLICY = "<policy @M match='/note' keep-newest='0'/>"


class Caller:
    def __init__(self, site, name):
        self.site, self.name, self.lease = site, name, None
        self.client = site.services.access.clients.setdefault(digest(name), Client(name, manage=name == "owner"))
        self.headers = {"Authorization": f"Bearer {name}"}

    def call(self, method, path, **options):
        return self.site.http.request(method, path, headers=self.headers, **options)

    async def run(self, agent, provides=()):
        self.headers["Activemem-Agent"] = agent
        beat = {"name": agent, "instance": f"{self.name}-{agent}", "provides": provides}
        reply = await self.call("POST", "/v1/agents", json=beat)
        self.lease = reply.json().get("lease")
        return self

    async def stop(self):
        await self.call("DELETE", f"/v1/agents/{self.name}-{self.headers['Activemem-Agent']}")

    async def do(self, action, id, xml=None):
        operation = {"action": action, "id": id}
        if xml:
            xml = xml.replace("@M", "xmlns:m='urn:activemem'")
            operation |= {"xml": xml} | self.site.layer_for(xml)
        message = {"operations": [operation], "fence": self.lease and {"lease": self.lease}}
        return (await self.call("POST", "/v1/transactions", json=message)).status_code

    async def edit(self, id, old, new):
        xml = (await self.call("GET", f"/v1/documents/{id}")).text
        assert old in xml
        return await self.do("replace", id, xml.replace(old, new))


@pytest.fixture
async def site(new_site):
    """No agent falls silent, however slow the machine."""
    return await new_site.start(lease_s=1000)


@pytest.fixture
def guest(site):
    return Caller(site, "guest")


@pytest.fixture
def owner(site):
    return Caller(site, "owner")


@pytest.fixture
async def teach(site, owner):
    sha256 = await site.upload(png())

    async def store(id, attributes, kind="view", by=owner):
        assert await by.do("insert", id, f"<{kind} @M {attributes}><image m:blob='{sha256}'/></{kind}>") == 200

    return store


async def test_no_door_reaches_what_another_stored(site, owner, guest):
    await owner.do("insert", "theirs", "<note label='cup'/>")
    before, path = (await site.http.get("/v1/documents/theirs")).text, "/v1/documents/theirs"
    removal = {"operations": [{"action": "remove", "id": "theirs"}]}
    for method, where, options in [
        ("DELETE", path, {}),
        ("PUT", path, {"content": "<note/>"}),
        ("PUT", path, {"content": before.replace("<note ", "<note m:ttl='1' m:creator='guest' ")}),
        ("POST", "/v1/transactions", {"json": removal}),
        ("POST", "/v1/transactions?imported=true", {"json": {"operations": []}}),
        ("DELETE", "/v1/objects/cup", {}),
        ("DELETE", "/v1/candidates", {}),
        ("DELETE", "/v1/candidates/one", {}),
        ("DELETE", "/v1/exclusions", {}),
        ("DELETE", "/v1/trajectories", {}),
        ("POST", "/v1/erasures", {"json": {"label": "cup"}}),
        ("POST", "/v1/documents", {"content": POLICY.replace("@M", "")}),
        ("PUT", "/v1/schemas?layer=episodic", {"content": XSD}),
        ("DELETE", "/v1/schemas?kind=x", {}),
    ]:
        reply = await guest.call(method, where, **options)
        assert reply.status_code == 403 and "activemem grant guest manage" in reply.text, (method, where)
    socket = await site.open("/v1/writes", token="guest")
    await socket.say(removal)
    assert (await socket.next())["code"] == "forbidden"
    await guest.do("insert", "mine", "<note/>")
    assert await guest.do("replace", "mine", POLICY) == 403
    assert (await site.http.get(path)).text == before


async def test_a_policy_stays_and_a_registered_schema_may_be_named_again(owner, guest):
    guest.client.manage = True
    await guest.do("insert", "policy", POLICY)
    await guest.call("PUT", "/v1/schemas?layer=episodic", content=XSD)
    guest.client.manage = False
    assert await guest.do("remove", "policy") == await guest.do("replace", "policy", "<note/>") == 403
    assert (await guest.call("PUT", "/v1/schemas?layer=episodic", content=XSD)).status_code == 200


async def test_a_document_stays_its_creators_whoever_changes_it(site, owner, guest):
    await guest.do("insert", "mine", "<note @M m:creator='owner' m:source='owner'/>")
    assert "owner" not in (await site.http.get("/v1/documents/mine")).text
    assert await owner.do("replace", "mine", "<note n='2'/>") == 200
    assert await Caller(site, "other").do("remove", "mine") == 403
    assert await guest.do("remove", "mine") == 200


async def test_a_lease_reaches_what_copies_of_that_agent_created_and_a_name_alone_nothing(site, owner, guest):
    owner.headers["Activemem-Agent"] = guest.headers["Activemem-Agent"] = "scribe"
    await owner.do("insert", "unleased", "<note/>")
    await (await owner.run("scribe")).do("insert", "leased", "<note/>")
    assert await guest.do("remove", "leased") == 403
    assert await (await Caller(site, "guest").run("another")).do("remove", "leased") == 403
    assert (await guest.run("scribe")).lease is None
    await owner.stop()
    await guest.run("scribe")
    assert await guest.do("remove", "unleased") == 403
    assert await guest.do("replace", "leased", "<note n='2'/>") == await guest.do("remove", "leased") == 200


async def test_no_lease_reaches_what_was_stored_through_the_console(site, guest):
    xml = "<note @M m:id='old' m:source='owner/console' m:stored='2020-01-01T00:00:00Z' m:layer='episodic'/>"
    operations = [{"action": "insert", "xml": xml.replace("@M", "xmlns:m='urn:activemem'")}]
    (await site.http.post("/v1/transactions?imported=true", json={"operations": operations})).raise_for_status()
    assert await (await guest.run("console")).do("remove", "old") == 403


async def test_an_agent_answers_requests_which_their_makers_can_still_withdraw(site, guest):
    await guest.do("insert", "lesson", "<lesson label='cup' camera='a'/>")
    teaching = await Caller(site, "laptop").run("teaching")
    assert await (await Caller(site, "laptop").run("tracking")).do("remove", "lesson") == 403
    assert await teaching.do("replace", "lesson", "<lesson @M m:ttl='60' label='cup' camera='a' state='done'/>") == 200
    assert await guest.do("remove", "lesson") == 200


async def test_the_candidates_agent_of_a_device_keeps_all_candidates_within_bounds(site, owner):
    time, crop = "2027-01-01T00:00:00Z", await site.upload(b"crop")
    candidate = (
        f"<candidate @M last-seen='{time}' crop-time='{time}' camera='a' box='1 1 1 1' "
        f"crop-box='0 0 3 3' width='9' height='9' networks='n'><descriptors/><crop m:blob='{crop}'/></candidate>"
    )
    assert await owner.do("insert", "kept", candidate) == 200
    assert await (await Caller(site, "laptop").run("tracking")).do("remove", "kept") == 403
    assert await (await Caller(site, "laptop").run("candidates")).do("remove", "kept") == 200


async def test_a_provider_has_a_built_in_agents_rights_only_while_that_one_is_away(site, owner, guest):
    await owner.do("insert", "plane", "<plane camera='a'/>")
    await (await owner.run("mosaicing")).do("insert", "leased", "<note/>")
    await guest.run("my-planes", provides=["plane"])
    assert await guest.do("remove", "plane") == await guest.do("remove", "leased") == 403
    await owner.stop()
    assert await (await Caller(site, "other").run("my-scenes", provides=["scene"])).do("remove", "plane") == 403
    assert await guest.do("remove", "leased") == 200
    await site.start(lease_s=1000)
    Caller(site, "guest")
    assert await guest.do("remove", "plane") == 200  # before its first heartbeat to the restarted server


async def test_anyone_names_a_place_and_describes_a_camera_but_gains_nothing_by_it(owner, guest):
    await owner.do("insert", "plane", "<plane camera='a'/>")
    assert await guest.edit("plane", 'camera="a"', 'camera="a" name="desk"') == 200
    assert await guest.edit("plane", 'camera="a"', 'camera="b"') == 403
    assert await guest.edit("plane", 'name="desk"', 'name="bench" m:ttl="1"') == 403
    await owner.do("insert", "camera", "<camera name='a' width='1' height='1'/>")
    assert await guest.edit("camera", 'width="1"', 'width="2"') == 200
    assert await guest.edit("camera", 'name="a"', 'name="a" m:ttl="1"') == 403
    assert await guest.do("remove", "plane") == await guest.do("remove", "camera") == 403
    await owner.do("insert", "board", "<board camera='a'/>")
    assert await guest.do("replace", "board", "<note/>") == 403
    assert await guest.do("replace", "board", "<board camera='a' square-m='0.1'/>") == 200
    assert await guest.do("remove", "board") == 200


async def test_a_rename_neither_merges_nor_takes_over_a_name(guest, teach):
    async def rename(old, label, more=""):
        return await guest.do("insert", f"{old}-{label}", f"<rename @M old='{old}' label='{label}' {more}/>")

    for label in ("cup", "pen"):
        await teach(label, f"label='{label}'")
    assert await rename("cup", "PEN") == 403
    assert await rename("cup", "mug", "m:ttl='1'") == 403
    assert await rename("cup", "mug") == 200
    assert await rename("pen", "mug") == 403
    assert await guest.do("remove", "cup-mug") == await rename("pen", "cup") == 403
    assert await rename("mug", "cup") == 200
    assert (await guest.call("PATCH", "/v1/objects/cup", json={"label": "pen", "merge": True})).status_code == 403
    assert (await guest.call("PUT", "/v1/object-ids", json={"ids": {}})).status_code == 403


async def test_no_agent_changes_others_views(guest, teach):
    await teach("view", "label='cup' box='0 0 20 20'")
    await guest.run("learning")
    assert await guest.edit("view", 'label="cup"', 'label="mug"') == await guest.do("remove", "view") == 403


async def test_a_correction_is_undone_by_whoever_made_it(guest, teach):
    await teach("theirs", "label='cup'", "correction")
    await teach("mine", "label='cup'", "correction", by=guest)
    fleeting = (await guest.call("GET", "/v1/documents/mine")).text.replace('"mine"', '"brief" m:fleeting="true"')
    assert await guest.do("insert", "brief", fleeting) == 403  # nobody could undo that one
    assert [await guest.do("remove", id) for id in ("theirs", "mine")] == [403, 200]


async def test_only_an_agent_writes_the_records_that_it_will_act_on(guest):
    times = "since='2030-01-01T00:00:00Z' until='2030-01-01T00:00:00Z'"
    records = {
        "learning": "<dead-letter agent='learning' error='made up'/>",
        "anchoring": f"<withdrawal label='cup' anchor='a' {times}/>",
    }
    for agent, xml in records.items():
        assert await guest.do("insert", agent, xml) == 403
        assert await (await guest.run(agent)).do("insert", agent, xml) == 200


async def test_a_copy_of_an_agent_answers_only_to_its_own_client(site):
    lease = (await Caller(site, "laptop").run("eye")).lease
    for _ in ("before a restart", "after it"):
        guest, laptop = Caller(site, "guest"), Caller(site, "laptop")
        reply = await guest.call("POST", "/v1/agents", json={"name": "eye", "instance": "laptop-eye"})
        assert reply.status_code == 403 and lease not in reply.text
        assert (await guest.call("DELETE", "/v1/agents/laptop-eye")).status_code == 403
        assert (await laptop.run("eye")).lease == lease
        await site.start(lease_s=1000)
    assert (await site.http.delete("/v1/agents/laptop-eye")).status_code == 204


async def test_only_a_manager_scales_a_world(owner, guest):
    known = {"length_m": 1, "between": ["mug", "book"]}
    replies = [await each.call("POST", "/v1/scale", json=known) for each in (guest, owner)]
    assert [reply.status_code for reply in replies] == [403, 404]
    assert await guest.do("insert", "ask", "<scale-request @M m:fleeting='true' length-m='1'/>") == 403

"""Whatever a request holds is used, or refused by name."""

import re

XSD = """<schema xmlns='http://www.w3.org/2001/XMLSchema' xmlns:m='urn:activemem' m:layer='feature'>
<element name='tag'/></schema>"""


async def test_every_call_refuses_a_parameter_that_it_does_not_know(site):
    paths = (await site.http.get("/openapi.json")).json()["paths"]
    calls = [(method, re.sub("{.*?}", "0" * 64, path)) for path in paths for method in paths[path]]
    for method, path in [*calls, ("get", "/"), ("get", "/openapi.json")]:
        reply = await site.http.request(method, path, params={"lable": "cup"})
        assert reply.status_code == 400 and "no parameter 'lable'" in reply.text, (method, path)
    detail = (await site.http.get("/v1/episodes?lable=cup")).json()["detail"]
    assert "did you mean 'label'?" in detail and "since, type, until" in detail
    for path in ("/v1/events", "/v1/writes"):
        assert "no parameter 'xpth'" in (await (await site.open(path, xpth="/a")).next())["detail"]


async def test_every_json_body_refuses_a_field_that_it_does_not_know(site):
    api = (await site.http.get("/openapi.json")).json()
    bodies = [call.get("requestBody") for calls in api["paths"].values() for call in calls.values()]
    names = re.findall(r"schemas/(\w+)", str(bodies))
    for name in names:  # it grows by the models inside them
        model = api["components"]["schemas"][name]
        assert model.get("additionalProperties") is False, name
        names += set(re.findall(r"schemas/(\w+)", str(model))) - set(names)
    assert "xqery: there is no such field" in (await site.http.post("/v1/query", json={"xqery": "1"})).text


async def test_what_would_be_passed_over_is_refused(site):
    await site.insert("<a @M m:id='a'/>")
    other = "<a xmlns:m='urn:activemem' m:id='b' m:layer='episodic'/>"

    def transaction(**operation):
        return {"json": {"operations": [operation]}}

    for method, path, options, words in [
        ("GET", "/v1/documents?kind=a&kind=b", {}, "'kind' is given 2 times"),
        ("GET", "/v1/documents?xpath=", {}, "'xpath' is empty"),
        ("GET", "/v1/anchors?place=+", {}, "'place' is empty"),
        ("GET", "/v1/documents", {"json": {"kind": "a"}}, "takes no body"),
        ("DELETE", "/v1/objects/", {}, "name the object"),
        ("DELETE", "/v1/objects/cup", {"headers": {"If-Match": '"1"'}}, "If-Match"),
        ("POST", "/v1/documents", {"content": other, "headers": {"If-Match": '"1"'}}, "If-Match"),
        ("PUT", "/v1/documents/a", {"content": "<a/>", "headers": {"If-None-Match": "*"}}, "If-None-Match"),
        ("DELETE", "/v1/documents/a", {"headers": [("If-Match", "1"), ("If-Match", "2")]}, "given 2 times"),
        ("DELETE", "/v1/documents/a", {"headers": {"If-Match": ""}}, "is empty"),
        ("POST", "/v1/blobs", {"content": b"x", "headers": {"Content-Encoding": "gzip"}}, "Content-Encoding"),
        ("POST", "/v1/documents?layer=episodic", {"content": "<plane camera='a'/>"}, "plane says feature"),
        ("POST", "/v1/documents?layer=feature", {"content": other}, "m:layer says episodic"),
        ("PUT", "/v1/schemas?layer=episodic", {"content": XSD}, "m:layer says feature"),
        ("PUT", "/v1/documents/a", {"content": other}, "m:id is b"),
        ("POST", "/v1/transactions", transaction(action="insert", id="c", xml=other), "m:id is b"),
        ("POST", "/v1/transactions", transaction(action="insert", xml=other, if_revision=1), "if_revision"),
        ("POST", "/v1/transactions", transaction(action="remove", id="a", xml=other), "neither xml"),
        (
            "POST",
            "/v1/transactions",
            {"json": {"operations": [], "key": "a"}, "headers": {"Idempotency-Key": "b"}},
            "differ",
        ),
    ]:
        reply = await site.http.request(method, path, **options)
        assert reply.status_code in (400, 422) and words in reply.json()["detail"], (method, path, reply.text)
    assert await site.refusal_of(xpath="") == "bad-request"
    assert site.services.journal.revision == 1

def xsd(attributes, namespace="targetNamespace='urn:lab'", name="reading"):
    return f"""<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema' {namespace}>
      <xs:element name='{name}'><xs:complexType>{attributes}</xs:complexType></xs:element></xs:schema>"""


VALUE = "<xs:attribute name='value' type='xs:double' use='required'/>"


async def register(site, text):
    return await site.http.put("/v1/schemas?layer=feature", content=text)


async def test_a_registered_kind_is_validated_from_then_on(site):
    assert (await register(site, xsd(VALUE))).json()["schemas"][0]["kind"] == "{urn:lab}reading"
    await site.start()
    assert (await site.post("<reading xmlns='urn:lab' value='warm'/>")).status_code == 422
    id = await site.insert("<reading xmlns='urn:lab' value='3'/>")
    assert await site.ids(layer="feature", xpath="/*[local-name()='reading' and namespace-uri()='urn:lab']") == [id]
    path = f"/v1/documents/{id}"
    assert (await site.http.put(path, content=(await site.http.get(path)).content)).status_code == 200
    await site.http.delete("/v1/schemas", params={"kind": "{urn:lab}reading"})
    await site.insert("<reading xmlns='urn:lab' value='warm'/>")


async def test_a_schema_evolves_only_as_far_as_the_stored_documents_allow(site):
    await register(site, xsd(VALUE))
    id = await site.insert("<reading xmlns='urn:lab' value='3'/>")
    reply = await register(site, xsd(VALUE + "<xs:attribute name='unit' use='required'/>"))
    assert reply.status_code == 422 and id in reply.json()["detail"]
    assert (await register(site, xsd(VALUE + "<xs:attribute name='unit'/>"))).status_code == 200
    await site.insert("<reading xmlns='urn:lab' value='3' unit='K'/>")


async def test_schemas_that_cannot_be_used_are_refused(site):
    including = xsd("").replace("<xs:element", "<xs:include schemaLocation='other.xsd'/><xs:element")
    for text, cause in [
        ("<a/>", "not an XSD"),
        (xsd("<xs:nonsense/>"), "not a valid XSD"),
        (xsd("", namespace="", name="anchor"), "built-in"),
        (including, "loads no other files"),
    ]:
        assert cause in (await register(site, text)).json()["detail"]

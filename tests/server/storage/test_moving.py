"""What an export and an import keep, and that whatever can be stored can be erased."""

from datetime import UTC, datetime, timedelta

import pytest

from activemem import InputError
from activemem_cli.exporting import export_memory
from activemem_cli.importing import import_files
from activemem_schemas.document import parse_xml
from activemem_schemas.names import M, format_time
from activemem_server.settings import Limits
from tests.harness import until


async def metadata(memory):
    roots = [parse_xml(each.xml) async for each in memory.find_xml(fleeting=False)]
    return [{name: value for name, value in root.items() if name != M + "revision"} for root in roots]


def write(folder, id, **metadata):
    attributes = " ".join(f"m:{name}='{value}'" for name, value in metadata.items())
    (folder / "documents").mkdir(exist_ok=True)
    xml = f"<note xmlns:m='urn:activemem' m:id='{id}' m:layer='episodic' {attributes}/>"
    (folder / "documents" / f"{id}.xml").write_text(xml)


async def test_source_creator_and_stored_time_are_kept_at_any_size(server, memory, tmp_path):
    async with server.connect(agent="scribe") as scribe:
        await scribe.insert("<note/>", layer="episodic", ttl_s=3600)
    largest = "<a>" + '"' * (Limits().document_bytes - 7) + "</a>"
    await memory.insert(largest, layer="episodic")
    before = await metadata(memory)
    for folder in (tmp_path / "first", tmp_path / "second"):
        await export_memory(memory, folder)
        server.empty()
        assert (await import_files(memory, folder, "refuse")).written == 2
        assert await metadata(memory) == before
    assert before[0][M + "source"] == "owner/scribe"


async def test_an_imported_document_expires_when_it_would_have(server, memory, tmp_path):
    stored = format_time(datetime.now(UTC) - timedelta(days=1))
    write(tmp_path, "over", source="phone", stored=stored, ttl=3600)
    write(tmp_path, "young", source="phone", stored=stored, ttl=2 * 86400, **{"from": "over"})
    done = await import_files(memory, tmp_path, "refuse")
    assert (done.written, done.expired) == (1, 1)
    operation = {"action": "insert", "xml": (tmp_path / "documents" / "over.xml").read_text()}
    await memory.request("POST", "/v1/transactions?imported=true", json={"operations": [operation]})
    await until(lambda: server.http.get("/v1/documents/over").status_code == 404)
    assert [each[M + "id"] for each in await metadata(memory)] == ["young"]


async def test_an_empty_xpath_does_not_export_everything(memory, tmp_path):
    with pytest.raises(InputError, match="is empty"):
        await export_memory(memory, tmp_path, "")


async def test_half_an_origin_is_refused(memory, tmp_path):
    write(tmp_path, "half", source="phone")
    with pytest.raises(InputError, match=r"half\.xml.*m:stored"):
        await import_files(memory, tmp_path, "refuse")


async def test_any_label_that_is_stored_can_be_erased(server, memory):
    labels = ["X" * 201, "y" * 100_000, " "]
    for label in labels:
        await memory.insert(f"<note label='{label}'/>", layer="episodic")
    assert server.http.delete(f"/v1/objects/{labels[0]}").json()["documents"] == {"note": 1}
    for label in labels[1:]:
        assert server.http.post("/v1/erasures", json={"label": label}).json()["documents"] == {"note": 1}
    half = server.http.post("/v1/erasures", content='{"label":"\\ud800"}', headers={"Content-Type": "application/json"})
    assert half.status_code == 400


async def test_the_client_keeps_an_id_that_xml_text_names(memory):
    assert (await memory.insert("<note xmlns:m='urn:activemem' m:id='chosen'/>", layer="episodic")).id == "chosen"

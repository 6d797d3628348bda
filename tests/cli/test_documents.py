import json
import os

import pytest

from tests import harness


def test_a_document_is_put_found_queried_replaced_watched_and_removed(cli, tmp_path):
    file = tmp_path / "note.xml"
    file.write_text("<?xml version='1.0' encoding='UTF-16'?>\n<note topic='Zoë'/>", "utf-16")
    first = json.loads(cli("put", file, "--layer", "episodic", "--json").stdout)
    stored = cli("get", first["id"]).stdout
    assert 'topic="Zoë"' in stored
    assert json.loads(cli("find", "/note", "--json").stdout)["id"] == first["id"]
    asked = "declare variable $topic external; count($memory/note[@topic = $topic])"
    assert cli("query", asked, "--var", "topic=Zoë").stdout == "1\n"
    cli("put", "-", "--replace", first["id"], input=stored.replace("Zoë", "tea"))
    cli("rm", first["id"])
    replay = cli("watch", "/note", "--after", first["revision"], "--count", 2, "--json").stdout
    assert [json.loads(line)["action"] for line in replay.splitlines()] == ["replace", "remove"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["put", "absent.xml"], "absent.xml: No such file"),
        (["get", "../agents"], "not a document's id"),
        (["find", "/note["], "XPath"),
        (["agent", "psychic"], "choose from"),
        (["up", "--camera", "absent.mp4", "--data", os.devnull], "absent.mp4"),
        (["invite", "guest", "--address", "two words"], "--address takes"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    done = cli(*arguments, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_port_or_folder_in_use_gets_one_line_and_the_running_server_is_unharmed(server, tmp_path):
    on_port = server.cli("up", "--data", tmp_path / "other", "--port", server.port, check=False)
    on_folder = server.cli("serve", "--data", server.data, "--port", harness.free_port(), check=False)
    for done, cause in ((on_port, str(server.port)), (on_folder, str(server.data))):
        assert done.returncode == 1
        assert cause in done.stderr
        assert len(done.stderr.splitlines()) == 1
    assert json.loads(server.cli("status", "--json").stdout)["settled"]


def test_get_find_and_watch_give_a_typed_kinds_fields_as_json(cli):
    stored = json.loads(cli("put", "-", "--json", input="<camera name='left' width='4' height='3'/>").stdout)
    got = json.loads(cli("get", stored["id"], "--json").stdout)
    assert (got["document"]["name"], got["document"]["width"]) == ("left", 4)
    assert json.loads(cli("find", "/camera", "--json").stdout) == got
    assert json.loads(cli("watch", "/camera", "--snapshot", "--count", 1, "--json").stdout) == got | {
        "action": "insert"
    }

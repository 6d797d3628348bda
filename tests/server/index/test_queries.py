"""What a query can and cannot do, against the real BaseX."""

import random
import re

import psutil
import pytest
import pytest_asyncio

from activemem_server.index import QueryError, QueryLimitError
from tests.server.index.journal_model import JournalModel, ask, running_index

pytestmark = pytest.mark.asyncio(loop_scope="module")
TEXT = ' a &amp; b&#13;\n <b xml:space="default"> </b> <!--c--><?d e?>Zoë 😀 '


@pytest.fixture(scope="module")
def journal():
    journal, chance = JournalModel(), random.Random(1)
    journal.put("text", "memo", TEXT)
    journal.put("including", "clip", '<include xmlns="http://www.w3.org/2001/XInclude" href="batch.zip" parse="text"/>')
    for n in range(3000):
        late = chance.randrange(300) if n % 50 == 0 else 0
        label = "rare" if n in (5, 1500) else "ü" * 200 if n == 7 else chance.choice(["cup", "pen"])
        journal.put(f"e{n}", "episode" if n % 3 else "sighting", time=1000 + n - late, label=label)
    return journal


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my índex")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def index(folder, journal):
    async with running_index(folder, journal, segment_documents=700, max_items=5000, query_timeout_s=60) as index:
        yield index


@pytest.mark.parametrize(
    ("xquery", "variables", "items"),
    [
        ("count($memory/episode), count($memory[*/@m:id = 'e1'])", {}, ["2000", "1"]),
        ("$memory/clip/*/name()", {}, ["include"]),
        ("()", {}, []),
        ("'', '', 'a<b'", {}, ["", "", "a<b"]),
        ("$n + 1, $x * 2, not($b), $s", {"n": 1, "x": 0.25, "b": True, "s": "'\"&{"}, ["2", "0.5", "false", "'\"&{"]),
        ("declare variable $n as xs:integer external; $n", {"n": 3}, ["3"]),
        ("declare variable $n external := 4; $n", {"unused": 1}, ["4"]),
        ("(: declare variable $n external; (: ' :) :) $n", {"n": 5}, ["5"]),
        ("declare variable $memory external; count($memory/memo)", {}, ["1"]),
        ("declare namespace m = 'urn:activemem'; string($memory/memo/@m:id)", {}, ["text"]),
        ("declare default element namespace 'urn:x'; count($memory/memo), count($memory/*:memo)", {}, ["0", "1"]),
        (
            "xquery version '3.1'; (: ; :) declare namespace a = 'urn:a;b';\ndeclare boundary-space preserve;"
            "declare function a:f() { count($memory/memo) }; a:f()",
            {},
            ["1"],
        ),
    ],
)
async def test_queries_may_have_their_own_prolog_and_variables(index, xquery, variables, items):
    assert await ask(index, xquery, variables) == items


async def test_text_and_whitespace_survive(index):
    assert await ask(index, "string($memory/memo)") == [" a & b\r\n   Zoë 😀 "]
    assert TEXT.replace("#13", "#xD") in (await ask(index, "$memory[memo]"))[0]


@pytest.mark.parametrize(
    ("xquery", "variables", "words"),
    [
        ("1 +\n  nothing()", {}, "line 2, column"),
        ("$missing", {}, r"line 1, column \d: .*missing"),
        ("/anchor", {}, r"Start paths from \$memory"),
        ("1\0", {}, r"U\+0000"),
        ("$a", {"a": "x\1y"}, r"U\+0001"),
        ("1", {"a; 2": 1}, "cannot be bound"),
        ("$a", {"a": 10**30}, "1000000"),
        ("", {}, "line 1"),
    ],
)
async def test_a_bad_query_says_what_is_wrong(index, xquery, variables, words):
    with pytest.raises(QueryError, match=words):
        await ask(index, xquery, variables)


async def test_a_result_past_the_limit_is_refused(index):
    with pytest.raises(QueryLimitError, match="5,000 items"):
        await ask(index, "1 to 100000000000")
    assert len(await ask(index, "1 to 5000")) == 5000


async def test_queries_cannot_read_files_or_write(index, folder, tmp_path):
    canary = tmp_path / "canary.xqm"
    canary.write_text("module namespace c = 'c'; declare variable $c:secret := 'canary';")
    for xquery in [
        *(f"{read}('{canary}')" for read in ("file:read-text", "unparsed-text", "fetch:text", "csv:doc", "doc")),
        f"import module namespace c = 'c' at '{canary}'; $c:secret",
        "delete node $memory/memo",
        "db:drop('segment1')",
        "Q{java:java.lang.System}exit(xs:int(0))",
    ]:
        with pytest.raises(QueryError):
            await ask(index, xquery)
    assert await ask(index, "count($memory/memo)") == ["1"]


async def test_basex_listens_on_loopback_and_is_told_no_secret(index, folder):
    await ask(index, "1")
    (java,) = [p for p in psutil.Process().children(recursive=True) if p.name() == "java" and folder.name in p.cwd()]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in java.net_connections()} == {"127.0.0.1"}
    assert "hash" not in (folder / "basex/data/users.xml").read_text()
    assert set(java.environ()) <= {"LC_ALL", "LD_LIBRARY_PATH"}
    assert not re.search("password", " ".join(a for a in java.cmdline() if "/" not in a), re.IGNORECASE)

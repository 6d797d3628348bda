"""Reaches the PostgreSQL that a URL names, and says why if it cannot. No message holds the password."""

import asyncio
import re
from collections.abc import Mapping

import asyncpg

from activemem_schemas.errors import InputError
from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.postgresql.connection import ERRORS, Connection, IoThread
from activemem_server.storage.postgresql.settings import Timing

OLDEST = 15
SCHEMA = "activemem"

_HOST = r"(?:\[[^]]+\]|[^/?#@:,]*)(?::\d+)?"
_URL = re.compile(
    r"(?P<start>postgres(?:ql)?://(?:[^/?#@]*@)?)"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^?#@]*)?(?P<query>\?[^#@]*)?"
)
"""No @ may follow the hosts, or the start of a password with a ? in it could pass for the port and be shown."""
_SESSION = {
    "search_path": SCHEMA,
    "default_transaction_isolation": "read committed",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "0",
    # The queries say how they are to be run, and each is planned once.
    "plan_cache_mode": "force_generic_plan",
    "max_parallel_workers_per_gather": "0",
    **dict.fromkeys(["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
}
_CONFIGURE = """
    SELECT current_setting('server_encoding'), current_setting('transaction_read_only'),
        set_config(
            'synchronous_commit',
            CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
            FALSE
        ),
        (SELECT count(set_config(name, value, FALSE)) FROM unnest($1::text[], $2::text[]) AS wanted(name, value))
"""
_REFUSALS = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.UndefinedObjectError,
    asyncpg.InvalidParameterValueError,
    asyncpg.ClientConfigurationError,
)


class Server:
    """It raises `DatabaseUnavailableError` for what may pass, and `InputError` for what will not."""

    def __init__(self, url: str, timing: Timing | None = None) -> None:
        if not (parts := _URL.fullmatch(url)):
            raise InputError(
                "the journal's URL must read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with each @ / ? # in the password or a parameter written as %40 %2F %3F %23"
            )
        start, hosts, path, query = (each or "" for each in parts.groups())
        self.name = f"postgresql://{hosts}{path}"
        # asyncpg has one time limit for all hosts, which one that is switched off would use up.
        self._urls = [f"{start}{host}{path}{query}" for host in hosts.split(",")]
        self.timing = timing or Timing()
        self.thread = IoThread(self.timing)

    def close(self) -> None:
        self.thread.close()

    def connect(self, **settings: str) -> Connection:
        return self.thread.wait(self.open(settings))

    async def open(self, settings: Mapping[str, str]) -> Connection:
        """On the I/O thread."""
        reasons, urls = [], self._urls
        for number, url in enumerate(urls):
            try:
                async with asyncio.timeout(self.timing.connect_s):
                    session = await self._session(url, settings)
            except asyncpg.InvalidCatalogNameError:
                raise InputError(f"there is no database {self.name}; create it, empty, with `createdb`") from None
            except _REFUSALS as error:
                raise InputError(f"cannot connect to {self.name}: {error}") from None
            except FileNotFoundError:  # it does not say which
                if re.search("[?&]ssl(rootcert|cert|key|crl)=", url):
                    raise InputError(f"a certificate or key that the URL of {self.name} names is missing") from None
                reasons.append("nothing listens on its socket")
            except asyncpg.TargetServerAttributeNotMatched:
                reasons.append("it is not what target_session_attrs asks for")
            except ERRORS as error:
                reasons.append(str(error) or f"no answer in {self.timing.connect_s:g} s")
            except InputError:
                raise
            except ValueError:  # its text may quote any part of the URL
                raise InputError(f"the URL of {self.name} has a part that cannot be read") from None
            else:
                self._urls = urls[number:] + urls[:number]
                return Connection(self.thread, session)
        raise DatabaseUnavailableError(f"cannot reach {self.name}: {'; '.join(reasons)}")

    async def _session(self, url: str, settings: Mapping[str, str]) -> asyncpg.Connection:
        session = await asyncpg.connect(url, max_cached_statement_lifetime=0)
        try:
            if (version := session.get_server_version().major) < OLDEST:
                raise InputError(f"{self.name} is on PostgreSQL {version}; activemem needs {OLDEST} or later")
            wanted = _SESSION | {"statement_timeout": milliseconds(self.timing.call_s)}
            wanted |= {"transaction_timeout": "0"} if version >= 17 else {}
            wanted |= {} if "application_name=" in url else {"application_name": "activemem"}
            wanted |= settings
            [(encoding, read_only, *_)] = await session.fetch(_CONFIGURE, list(wanted), list(wanted.values()))
            if encoding != "UTF8":
                raise InputError(f"{self.name} has the encoding {encoding}; use `createdb -E UTF8 -T template0`")
            if read_only == "on":
                raise ConnectionError("it is read-only, as a replica is")
        except BaseException:
            session.terminate()
            raise
        return session


def milliseconds(seconds: float) -> str:
    return str(round(1000 * seconds))

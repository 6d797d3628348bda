"""A browser's sign-in, in two halves.

Browsers send a host's cookies to all of its ports, so any other local server could collect one and replay it. The
cookie therefore holds the client's token encrypted, and the key stays in the page's own storage, which no other port
can read. A sign-in outlasts a restart, and ends when its token does. Only those that were signed out are on record.
"""

import hashlib
import secrets
import time
from base64 import urlsafe_b64decode
from collections.abc import Callable
from dataclasses import replace

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import HTTPConnection
from starlette.responses import Response

from activemem_schemas.problems import Refusal
from activemem_server.auth.access import Access, Client, digest
from activemem_server.auth.origins import check_host, check_origin, is_secure
from activemem_server.auth.sign_outs import SignOuts
from activemem_server.storage.private import Private

CODE_LIFETIME_S = 15 * 60
SESSION_LIFETIME_S = 90 * 24 * 3600
CODES_PER_CLIENT = 32
PAGE_KEY_HEADER = "Activemem-Page-Key"
_PAGE_KEY_SUBPROTOCOL = "page."


class Sessions:
    def __init__(self, access: Access, private: Private, memory: str, clock: Callable[[], float] = time.time) -> None:
        """A cookie is for one `memory`: a restored backup is another, and has no record of who signed out."""
        self._access, self._memory, self._clock = access, memory, clock
        self._sign_outs = SignOuts(private, SESSION_LIFETIME_S, clock())
        self._codes: dict[str, tuple[str, float]] = {}
        """By a code's digest, oldest first: its token, and when it lapses."""
        access.methods.append(self._client_of)

    def new_code(self, token: str) -> str:
        now = self._clock()
        own = [key for key, (holder, _) in self._codes.items() if holder == token]
        dropped = own[: 1 - CODES_PER_CLIENT]
        self._codes = {key: entry for key, entry in self._codes.items() if entry[1] > now and key not in dropped}
        code = secrets.token_urlsafe(24)
        self._codes[digest(code)] = (token, now + CODE_LIFETIME_S)
        return code

    def begin(self, code: str, connection: HTTPConnection, response: Response) -> str:
        """Spends the code, sets the cookie, and returns the page key."""
        name = _cookie_name(connection)
        token, lapses = self._codes.pop(digest(code), ("", 0))
        if lapses <= self._clock() or (client := self._access.client_of(token)) is None:
            raise Refusal("unauthorized", "This link has been used, or has expired. Each works once, for 15 minutes.")
        # A browser has one sign-in, so that signing out reaches all its tabs and every cookie that it was given.
        earlier, key = self._client_of(connection), _page_key(connection)
        if not (key and earlier and earlier.name == client.name):
            self._sign_out(earlier)
            key = _unpadded(Fernet.generate_key())
        sealed = _unpadded(_cipher(key).encrypt_at_time(f"{token}\n{self._memory}".encode(), int(self._clock())))
        response.set_cookie(
            name, sealed, SESSION_LIFETIME_S, secure=is_secure(connection), httponly=True, samesite="strict"
        )
        return key

    def end(self, connection: HTTPConnection, response: Response) -> None:
        self._sign_out(self._client_of(connection))
        response.delete_cookie(_cookie_name(connection), secure=is_secure(connection), httponly=True, samesite="strict")

    def _sign_out(self, client: Client | None) -> None:
        if client and client.sign_in:
            self._access.disconnect(client.name, client.sign_in)
            self._sign_outs.add(client.name, client.sign_in, self._clock())

    def _client_of(self, connection: HTTPConnection) -> Client | None:
        if not (key := _page_key(connection)):
            return None
        sealed = _padded(connection.cookies.get(_cookie_name(connection), ""))
        try:
            cipher = _cipher(key)
            content = cipher.decrypt_at_time(sealed, SESSION_LIFETIME_S, int(self._clock())).decode()
        except (InvalidToken, ValueError):
            return None
        token, _, memory = content.partition("\n")
        if memory not in ("", self._memory) or (client := self._access.client_of(token)) is None:
            return None
        sign_in = hashlib.sha256(urlsafe_b64decode(_padded(key))).hexdigest()[:32]  # one key has many spellings
        if self._sign_outs.has(client.name, sign_in, cipher.extract_timestamp(sealed)):
            return None
        return replace(client, sign_in=sign_in)


def _cookie_name(connection: HTTPConnection) -> str:
    """One for each port, so that two memories on a host keep their sign-ins. Refuses any page but the console."""
    port = check_host(connection)
    check_origin(connection)
    return f"{'__Host-' if is_secure(connection) else ''}activemem-{port}"


def _page_key(connection: HTTPConnection) -> str | None:
    offers: list[str] = connection.scope.get("subprotocols", [])
    keys = (offer.removeprefix(_PAGE_KEY_SUBPROTOCOL) for offer in offers if offer.startswith(_PAGE_KEY_SUBPROTOCOL))
    return connection.headers.get(PAGE_KEY_HEADER) or next(keys, None)


def _cipher(key: str) -> Fernet:
    return Fernet(_padded(key))


def _unpadded(base64: bytes) -> str:
    """A subprotocol cannot hold `=`, and a cookie that does is quoted."""
    return base64.decode().rstrip("=")


def _padded(base64: str) -> str:
    return base64 + "=" * (-len(base64) % 4)

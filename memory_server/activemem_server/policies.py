"""Which documents a forgetting policy lets go of."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from lxml import etree

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.policies import Policy
from activemem_schemas.names import format_time
from activemem_server.blobs import BlobStore
from activemem_server.drafts import blobs_in
from activemem_server.filters import Filter
from activemem_server.journal import Journal
from activemem_server.parsing import parse_stored
from activemem_server.problems import Refusal
from activemem_server.records import Selection, Stored


def check_policy(root: etree._Element) -> Policy:
    try:
        policy = Policy.from_xml(root)
    except DocumentError as error:
        raise Refusal("invalid", str(error)) from None
    conditions = policy.older_than_s, policy.reliability_below, policy.keep_newest, policy.keep_bytes
    if not policy.match.strip() or all(condition is None for condition in conditions):
        raise Refusal(
            "invalid",
            "a policy needs a match, and at least one of older-than-s, reliability-below, keep-newest and keep-bytes",
        )
    Filter(policy.match)
    return policy


def condemned(policy: Policy, journal: Journal, blobs: BlobStore, now_s: float) -> Iterator[Stored]:
    """Newest first, so that a document comes before those that it is derived from."""
    going: set[str] = set()
    for stored in _candidates(policy, journal, blobs, now_s):
        if all(dependant in going or dependant == stored.id for dependant in journal.derived_from(stored.id)):
            going.add(stored.id)
            yield stored


def _candidates(policy: Policy, journal: Journal, blobs: BlobStore, now_s: float) -> Iterator[Stored]:
    matching, until = Filter(policy.match), None
    if policy.older_than_s is not None:
        until = format_time(datetime.fromtimestamp(max(0, now_s - policy.older_than_s), UTC))
    # Young documents count towards what is kept; otherwise the time index can pass over them.
    counting = policy.keep_newest is not None or policy.keep_bytes is not None
    count, size, counted_blobs = 0, 0, set[str]()
    for stored in journal.scan(matching.narrow(Selection(newest=True, until=None if counting else until))):
        root = parse_stored(stored.xml)
        if stored.kind == Policy.KIND or not _surely_matches(matching, stored, root):
            continue
        count += 1
        if policy.keep_bytes is not None and size <= policy.keep_bytes:
            new_blobs = blobs_in(root) - counted_blobs
            counted_blobs |= new_blobs
            size += len(stored.xml.encode()) + sum(blobs.size(sha256) or 0 for sha256 in new_blobs)
        if (
            (until is None or stored.time < until)
            and (policy.keep_newest is None or count > policy.keep_newest)
            and (policy.keep_bytes is None or size > policy.keep_bytes)
            and (policy.reliability_below is None or _is_less_reliable(root, policy.reliability_below))
        ):
            yield stored


def _surely_matches(matching: Filter, stored: Stored, root: etree._Element) -> bool:
    with suppress(Refusal):
        return matching.matches(stored.xml, stored.kind, root)
    return False


def _is_less_reliable(root: etree._Element, threshold: float) -> bool:
    with suppress(ValueError):
        return float(root.get("reliability", "")) < threshold
    return False

"""What a forgetting policy must say in order to be stored."""

from lxml import etree

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.policies import Policy
from activemem_schemas.problems import Refusal
from activemem_server.events.filters import Filter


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

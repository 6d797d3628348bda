"""Reaching S3 through obstore, and saying why it failed."""

import os
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from activemem_schemas.errors import InputError

_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)
"""obstore's ways, in its order. With none of them it would ask a cloud's metadata address, which nobody chose."""

_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "timeout", "read_timeout", "user_agent"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "pool_idle_timeout", "pool_max_idle_per_host"),
)
"""obstore no longer reads any of these from the environment once it is given one."""
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_URL = re.compile(r"s3://([A-Za-z0-9][\w.-]*)(?:/([^?#]*))?").fullmatch


@dataclass(frozen=True)
class S3Settings:
    request_s: float = 15
    """One request, unless AWS_TIMEOUT says otherwise. Less notices a dead store sooner, and needs a faster link."""
    part_bytes: int = 5 * 2**20
    """What one request carries of a large blob, and S3's least. More takes fewer requests, and more RAM."""
    retries: int = 3
    retry_s: float = 5
    """No retry begins later than this after the first attempt. More hides longer faults, and keeps a client waiting."""
    rest_s: float = 1
    """For this long after a failure, calls fail at once. More sheds load better, and notices a recovery later."""
    clock_s: float = 600
    """Between two readings of S3's clock, each of which costs two requests."""


def connect(url: str, settings: S3Settings) -> S3Store:
    """It sends nothing yet."""
    if not (parts := _URL(url)):
        raise InputError("name a bucket as s3://BUCKET or s3://BUCKET/PREFIX; its keys go in the AWS_* variables")
    if not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        raise InputError(
            f"{url} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL unless it is at Amazon; "
            "to use an EC2 instance's role instead, set AWS_METADATA_ENDPOINT to the address of its metadata service"
        )
    options: Any = {name: value for name in _CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))}
    if any(os.environ.get(name, "").startswith("http:") for name in _ENDPOINTS) and "allow_http" not in options:
        raise InputError("S3's endpoint is not encrypted: use https, or set AWS_ALLOW_HTTP=true")
    try:
        return S3Store(
            parts[1],
            prefix=(parts[2] or "").strip("/") or None,
            client_options={"timeout": timedelta(seconds=settings.request_s)} | options,
            retry_config={"max_retries": settings.retries, "retry_timeout": timedelta(seconds=settings.retry_s)},
        )
    except (BaseError, ValueError) as error:
        raise InputError(f"cannot use {url} with these AWS_* variables: {str(error).splitlines()[0]}") from None


def cause_of(error: Exception) -> str:
    """Not obstore's own text, which quotes S3's answer, and so the key's id and the signed headers."""
    text = str(error)
    code = f" ({found[1]})" if (found := re.search(r"<Code>(\w+)</Code>", text)) else ""
    if isinstance(error, PermissionDeniedError | UnauthenticatedError):
        return f"S3 denies access{code}; check the keys, this machine's clock and the bucket's policy"
    if isinstance(error, FileNotFoundError):
        return f"the bucket is not there, or has been emptied{code}"
    if status := re.search(r"status code:? (\d{3}[\w ]*)", text):
        return f"S3 answers {status[1].strip()}{code}"
    if re.search("timed ?out|timeout,", text, re.IGNORECASE):
        return "S3 does not answer in time"
    reasons = re.findall(r'message: "([^"]+)"', text)
    return f"the connection to S3 failed ({reasons[-1] if reasons else text.splitlines()[0].rpartition(' - ')[2]})"

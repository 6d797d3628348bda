"""The server's certificate."""

from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

from activemem_server.auth.addresses import addresses
from activemem_server.storage.disk import write_private


def own_certificate(data: Path, host: str) -> tuple[Path, Path]:
    """The certificate and its key, made on first use. Clients pin it, so it is never renewed."""
    certificate, key = data / "certificate.pem", data / "key.pem"
    if not certificate.exists():
        certificate_pem, key_pem = _issue(addresses(host))
        write_private(key, key_pem)
        write_private(certificate, certificate_pem)
    return certificate, key


def _issue(reachable_at: list[str]) -> tuple[bytes, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "activemem")])
    # Our client ignores these names; they are for curl and browsers.
    known_as: list[x509.GeneralName] = [x509.DNSName("localhost")]
    known_as += [x509.IPAddress(ip_address(address)) for address in sorted({"127.0.0.1", *reachable_at})]
    # Valid over any span that a robot's unset clock might show.
    first, last = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), first, last)
        .add_extension(x509.SubjectAlternativeName(known_as), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )

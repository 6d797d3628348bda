"""The server's certificate."""

from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

from activemem_server.auth.addresses import addresses
from activemem_server.settings import Settings
from activemem_server.storage.disk import write_private
from activemem_server.storage.private import Private

_NAMES = _CERTIFICATE, _KEY = "certificate.pem", "key.pem"
_COPY = "shared-certificate"


def own_certificate(data: Path, host: str) -> tuple[Path, Path]:
    """The certificate and its key, made on first use. Clients pin it, so it is never renewed."""
    certificate, key = data / _CERTIFICATE, data / _KEY
    if not certificate.exists():
        write_private(key, key_pem := _new_key())
        write_private(certificate, _issue(key_pem, addresses(host)))
    return certificate, key


def copy_of_shared_certificate(data: Path, host: str) -> tuple[Path, Path]:
    """For a server whose journal is shared. It must listen before it can read that, so at first these are its own."""
    (data / _COPY).mkdir(exist_ok=True)
    return own_certificate(data / _COPY, host)


def adopt_shared_certificate(settings: Settings, private: Private) -> bool:
    """Makes the copy equal to the journal's, which is that of its first server. False if there is no copy in use."""
    certificate, key = copy = tuple(settings.data / _COPY / name for name in _NAMES)
    if settings.tls != copy:
        return False
    # The key first, so that whichever server's certificate wins, it fits.
    key_pem = private.setdefault(_KEY, key.read_bytes())
    certificate_pem = private.read(_CERTIFICATE) or private.setdefault(
        _CERTIFICATE, _issue(key_pem, addresses(settings.host))
    )
    if (certificate_pem, key_pem) != (certificate.read_bytes(), key.read_bytes()):
        certificate.unlink()  # or a kill could leave a pair that does not fit
        write_private(key, key_pem)
        write_private(certificate, certificate_pem)
    return True


def _new_key() -> bytes:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _issue(key_pem: bytes, reachable_at: list[str]) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID

    key = serialization.load_pem_private_key(key_pem, None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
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
    return certificate.public_bytes(serialization.Encoding.PEM)

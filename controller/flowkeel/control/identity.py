"""The controller's certificate: the operator's, or one from an authority that it makes on first start."""

import asyncio
import json
import logging
import os
import socket
import ssl
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from flowkeel import tls
from flowkeel.endpoints import write_private
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.programs import find_program
from flowkeel.wire import Encryption

log = logging.getLogger(__name__)

_RENEWAL_INTERVAL = 3600
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class TlsOptions:
    names: tuple[str, ...] = ()
    certificate: Path | None = None
    key: Path | None = None
    agent_ca: Path | None = None
    allow_plain_agents: bool = False


class Identity:
    api: ssl.SSLContext
    agents: Encryption
    expires: datetime

    def __init__(self, data_dir: Path, hosts: list[str], options: TlsOptions) -> None:
        """`hosts` are those that the controller listens on."""
        if options.key and not options.certificate:
            raise InputError("--tls-key needs --tls-cert")
        if options.certificate and options.names:
            raise InputError("--tls-name is for the controller's own certificate, and not for --tls-cert")
        if options.agent_ca and options.allow_plain_agents:
            raise InputError("--allow-plain-agents would admit agents that --agent-ca refuses")
        self._data_dir, self._hosts, self._options = data_dir, hosts, options
        self._wanted = asyncio.Event()
        self.load()

    def load(self) -> None:
        """For the connections that begin from now on. If it raises, nothing has changed."""
        if self._options.certificate:
            self._use(self._options.certificate, self._options.key)
            return
        with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(_issue(self._data_dir, _names(self._hosts, self._options.names)))
            self._use(Path(f"/proc/self/fd/{file.fileno()}"), None)

    def renew_soon(self) -> None:
        self._wanted.set()

    async def keep_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _RENEWAL_INTERVAL)
            self._wanted.clear()
            try:
                await asyncio.to_thread(self.load)
                log.info("loaded a certificate that is valid until %s", self.expires.date())
            except (FlowkeelError, OSError) as error:
                log.warning("keeping the present certificate: %s", error)

    def _use(self, certificate: Path, key: Path | None) -> None:
        api, agents = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        api.minimum_version, agents.minimum_version = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
        for context in (api, agents):
            tls.present(context, certificate, key)
        if self._options.agent_ca:
            tls.trust(agents, self._options.agent_ca)
            agents.verify_mode = ssl.CERT_REQUIRED
        own = _read_certificate(certificate)
        if own.not_valid_after_utc < datetime.now(UTC):
            # To refuse to start would also stop failover, for agents that do not look at the date.
            log.warning("the certificate in %s expired on %s", certificate, own.not_valid_after_utc.date())
        der = own.public_bytes(serialization.Encoding.DER)
        self.api, self.expires = api, own.not_valid_after_utc
        self.agents = Encryption(agents, self._options.allow_plain_agents, der)


def _names(hosts: list[str], given: tuple[str, ...]) -> list[x509.GeneralName]:
    names = ["localhost", "127.0.0.1", "::1", *given]
    if (own := socket.gethostname()).isascii():
        names.append(own)
    for host in filter(None, hosts):
        names += _own_addresses() if host in ("0.0.0.0", "::") else [host]
    return [_name(name) for name in dict.fromkeys(names)]


def _name(text: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ip_address(text))
    with suppress(UnicodeError):
        if text and not set(text) & set(" /:,"):
            return x509.DNSName(text.encode("idna").decode())
    raise InputError(f"{text!r} is neither a host name nor an address, so no certificate can have it")


def _own_addresses() -> list[str]:
    try:
        links = json.loads(subprocess.check_output([find_program("ip"), "-json", "address"], timeout=10))
    except (FlowkeelError, OSError, subprocess.SubprocessError, ValueError) as error:
        log.warning("cannot list this machine's addresses, so give them with --tls-name: %s", error)
        return []
    return [each["local"] for link in links for each in link.get("addr_info", ()) if "local" in each]


def _issue(data_dir: Path, names: list[x509.GeneralName]) -> bytes:
    """A certificate and its key, in PEM form."""
    authority, signer = _authority(data_dir)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_subject("Flowkeel controller"), authority.subject, key, days=365)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    return certificate.public_bytes(_PEM) + _key_text(key)


def _authority(data_dir: Path) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    key_file, file = data_dir / "ca.key", data_dir / "ca.crt"
    if not key_file.exists() and not file.exists():
        write_private(key_file, _key_text(ec.generate_private_key(ec.SECP256R1())))
    remedy = "restore both ca.key and ca.crt, or delete both and give clients the new ca.crt"
    try:
        key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    except (OSError, ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{key_file} does not hold the authority's key: {remedy}")
    if not file.exists():
        name = _subject(f"Flowkeel authority {os.urandom(4).hex()}")
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        certificate = (
            _draft(name, name, key, days=20 * 365)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
            .sign(key, hashes.SHA256())
        )
        write_private(file, certificate.public_bytes(_PEM))
        file.chmod(0o644)
    authority = _read_certificate(file)
    if authority.public_key() != key.public_key():
        raise InputError(f"{file} does not belong to {key_file}: {remedy}")
    return authority, key


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    valid = (now - timedelta(days=1), now + timedelta(days=days))  # A client's clock may be behind.
    draft = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *valid)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} does not hold a certificate in PEM form") from None

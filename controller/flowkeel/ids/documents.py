"""The files of a rule exchange, and the rule generator's signature on them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from flowkeel.errors import InputError
from flowkeel.private.files import write_secret

MAGIC = b"flowkeel-ids "
GATEWAY_FILE, DETECTOR_FILE = "gateway.ids", "detector.ids"
OFFER_FILE, SECRET_FILE, CIRCUITS_FILE = "offer.ids", "secret.ids", "circuits.ids"

_LARGEST = 256 << 20


@dataclass(frozen=True)
class Document:
    kind: str
    body: dict[str, Any]
    payload: bytes = b""

    def encode(self, key: Ed25519PrivateKey | None = None) -> bytes:
        rest = json.dumps(self.body, separators=(",", ":")).encode() + b"\n" + self.payload
        claim = _claim(self.kind, rest)
        return b"%s %s\n%s" % (claim, key.sign(claim).hex().encode() if key else b"unsigned", rest)

    @classmethod
    def read(cls, path: Path, kind: str, signer: Ed25519PublicKey | None = None) -> "Document":
        return cls.decode(_read(path), str(path), kind, signer)

    @classmethod
    def decode(
        cls, content: bytes, name: str, kind: str, signer: Ed25519PublicKey | None = None
    ) -> "Document":
        """With a signer, one that it has not signed is refused."""
        heading, _, rest = content.partition(b"\n")
        claim, _, signature = heading.rpartition(b" ")
        if not claim.startswith(b"%s%s " % (MAGIC, kind.encode())):
            raise InputError(f"{name} is not a file of the kind '{kind}' from `flowkeel ids`")
        if claim.split()[2:3] != [b"1"]:
            raise InputError(f"{name} has a format that only a later Flowkeel reads")
        if claim != _claim(kind, rest):
            raise InputError(f"{name} has been altered or damaged")
        if signer and signature == b"unsigned":
            raise InputError(f"{name}: the rules are not signed")
        try:
            if signer:
                signer.verify(bytes.fromhex(signature.decode()), claim)
        except (InvalidSignature, ValueError):
            cause = "the rules have been altered, or another generator signed them"
            raise InputError(f"{name}: the signature is wrong: {cause}") from None
        body, _, payload = rest.partition(b"\n")
        try:
            return cls(kind, dict(json.loads(body)), payload)
        except (ValueError, TypeError):
            raise InputError(f"{name} is damaged") from None


def _claim(kind: str, rest: bytes) -> bytes:
    return MAGIC + f"{kind} 1 {hashlib.sha256(rest).hexdigest()}".encode()


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _LARGEST:
        raise InputError(f"{path} is larger than {_LARGEST >> 20} MiB")
    return content


def generate_signing_key(path: Path) -> Path:
    """Returns the file of the public key."""
    key, public = Ed25519PrivateKey.generate(), path.with_name(f"{path.name}.pub")
    for taken in filter(Path.exists, (path, public)):
        raise InputError(f"{taken} exists, and a key is never overwritten")
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_secret(path, secret.decode(), replace=False)
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return public


def read_signing_key(path: Path) -> Ed25519PrivateKey:
    try:
        if isinstance(key := serialization.load_pem_private_key(_read(path), None), Ed25519PrivateKey):
            return key
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise InputError(f"{path} is not an Ed25519 private key in PEM, with no password")


def read_signer(path: Path) -> Ed25519PublicKey:
    try:
        if isinstance(key := serialization.load_pem_public_key(_read(path)), Ed25519PublicKey):
            return key
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise InputError(f"{path} is not an Ed25519 public key in PEM")

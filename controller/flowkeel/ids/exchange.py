"""Gets encrypted rules to a detector, whoever may know them."""

import hmac
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from flowkeel.errors import InputError
from flowkeel.ids import native
from flowkeel.ids.buffers import NUMBERS
from flowkeel.ids.compiler import Compilation, Ruling
from flowkeel.ids.documents import DETECTOR_FILE, GATEWAY_FILE, Document
from flowkeel.ids.headers import UnknownVariableError, Variables
from flowkeel.ids.model import Header
from flowkeel.ids.program import Json, Program, fingerprint
from flowkeel.ids.tokens import LONGEST_TOKEN, Format, Piece, Stream
from flowkeel.private.keys import KeyFile

_CACHED = {"sides": ["client"], **asdict(Header(destination_ports="$HTTP_PORTS", inside=True)), "cache": True}
_CACHED |= {"streams": [], "buffers": [], "copies": []}


def token_key_of(key: Path) -> bytes:
    names = bytes.fromhex(KeyFile.read(key).names)
    return HKDF(hashes.SHA256(), 16, None, b"flowkeel 1 tokens:").derive(names)


def _aes(key: bytes, block: bytes) -> bytes:
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(block.ljust(LONGEST_TOKEN, b"\0"))


def _check(token_key: bytes, identity: str) -> str:
    return _aes(_aes(token_key, bytes.fromhex(identity)), b"\xff" * 16).hex()


@dataclass(frozen=True)
class Exchanged:
    offer: Document
    """For whoever makes tokens. It has no keyword."""
    theirs: Document
    """For the provider."""


def encrypt(
    rulings: Sequence[Ruling], form: Format, token_key: bytes, *, by_gateway: bool, reveal: bool
) -> Exchanged:
    """By whoever has both the rules and the token key. The same rules give the same files."""
    identity = hmac.digest(token_key, fingerprint(rulings, form) + bytes([reveal]), "sha256")[:16]

    @cache
    def stream_key(stream: Stream) -> bytes:
        label = bytes([NUMBERS.index(stream.buffer), stream.length, stream.nocase, stream.trigger])
        return _aes(_aes(token_key, identity), label)

    @cache
    def key_of(piece: Piece) -> bytes:
        return _aes(stream_key(piece.stream), piece.text)

    program = Program(rulings, form, key_of)
    names = {"id": identity.hex(), "check": _check(token_key, identity.hex())}
    return Exchanged(
        Document("offer", program.outline(described=by_gateway, numbered_by_sid=reveal) | names),
        Document(
            "detector", program.detector(revealed=reveal) | names, b"".join(map(key_of, program.pieces))
        ),
    )


def own_files(
    rulings: Sequence[Ruling], compilation: Compilation, token_key: bytes, *, reveal: bool, cached: bool
) -> dict[str, bytes]:
    """For a site that knows the rules: its gateway's file, and the provider's."""
    made = encrypt(rulings, compilation.form, token_key, by_gateway=True, reveal=reveal)
    own = accept(made.offer, token_key, compilation.variables, cached=cached)
    return {GATEWAY_FILE: own.encode(), DETECTOR_FILE: made.theirs.encode()}


def obfuscate(rulings: Sequence[Ruling], form: Format) -> Exchanged:
    """By a generator with no token key. The offer has the provider's choices in the oblivious transfer."""
    program = Program(rulings, form, lambda _: secrets.token_bytes(16))
    names = {"id": secrets.token_hex(16)}
    pieces = b"".join(piece.text.ljust(LONGEST_TOKEN, b"\0") for piece in program.pieces)
    secret = Document("secret", program.detector(revealed=True) | names, secrets.token_bytes(16) + pieces)
    with tempfile.NamedTemporaryFile(prefix="flowkeel-") as file:
        file.write(secret.encode())
        file.flush()
        choices = native.run("choices", secret=file.name)
    return Exchanged(
        Document("offer", program.outline(described=False, numbered_by_sid=True) | names, choices), secret
    )


def needs_probable_cause(offer: Document) -> bool:
    copies = any(selector["copies"] for selector in offer.body["selectors"])
    return copies or any(stream["trigger"] for stream in offer.body["format"]["streams"])


def is_for(document: Document, token_key: bytes) -> bool:
    return bool(document.body["check"] == _check(token_key, document.body["id"]))


def accept(offer: Document, token_key: bytes, given: Mapping[str, str], *, cached: bool = False) -> Document:
    """The gateway's file, whose headers have this site's addresses and ports."""
    body = {key: value for key, value in offer.body.items() if key != "pieces"}
    if "check" in body and not is_for(offer, token_key):
        raise InputError("the rules were encrypted with another site's token key")
    variables = Variables(given)
    selectors = [_resolved(selector, variables) for selector in body["selectors"] + [_CACHED] * cached]
    return Document("gateway", body | {"check": _check(token_key, body["id"]), "selectors": selectors})


def _resolved(selector: Json, variables: Variables) -> Json:
    resolved = dict(selector)
    for end in ("source", "destination"):
        try:
            addresses = [[f"{each:032x}" for each in pair] for pair in variables.addresses(selector[end])]
            resolved[end] = {"addresses": addresses, "ports": variables.ports(resolved.pop(f"{end}_ports"))}
        except UnknownVariableError as error:
            raise InputError(f"the rules' variable {error}: give it one") from None
        except ValueError as error:
            raise InputError(f"a variable has a wrong value: {error}") from None
    return resolved


def evaluate(secret: Path, circuits: Path) -> Document:
    """The detector's file."""
    body = Document.read(secret, "secret").body
    keys = native.run("evaluate", secret=str(secret), circuits=str(circuits))
    return Document("detector", body | {"check": keys[:16].hex()}, keys[16:])

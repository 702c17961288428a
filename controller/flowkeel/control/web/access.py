"""The API's tokens. docs/security.md says what each may do."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from flowkeel.endpoints import ensure_token
from flowkeel.errors import InputError
from flowkeel.schema import Access

SCOPED_PREFIX = "fk_"
"""Begins the tokens that the store knows of, and so only a leader does."""

Need = Access | Literal["gateway", "pop"]


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(frozen=True)
class Grant:
    """What the token of a tenant, a gateway or a point of presence may do."""

    access: Need
    tenant: str | None
    name: str | None
    """Of the gateway or the PoP."""
    id: str = ""
    created: str = ""

    @property
    def holder(self) -> str:
        return f"{self.tenant}/{self.name or ''}" if self.tenant else str(self.name)


@dataclass(frozen=True)
class Tokens:
    admin: str = field(repr=False)
    read: str = field(repr=False)
    scoped: Mapping[str, Grant] = field(default_factory=dict)
    """By digest."""

    @classmethod
    def ensure(cls, data_dir: Path) -> "Tokens":
        admin, read, agent = (ensure_token(data_dir / f"{name}.token") for name in ("api", "read", "agent"))
        if read in (admin, agent):
            raise InputError(f"{data_dir / 'read.token'} must differ from api.token and agent.token")
        return cls(admin, read)

    def access(self, authorization: str) -> Access | None:
        """What the value of an Authorization header grants."""
        if hmac.compare_digest(given := token_in(authorization), self.admin):
            return "admin"
        return "read" if hmac.compare_digest(given, self.read) else None

    def grant(self, authorization: str) -> Grant | None:
        return self.scoped.get(digest_of(token_in(authorization)))


def token_in(authorization: str) -> str:
    scheme, _, given = authorization.partition(" ")
    return given.strip() if scheme.lower() == "bearer" and given.isascii() else ""

"""The enterprise's state for one private chain: its keys, and the policy that gateway and provider share."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from flowkeel.chain.fields import Model
from flowkeel.chain.private import PrivateChain, Rewrite
from flowkeel.errors import ConflictError, FlowkeelError
from flowkeel.outsourcing import wireguard
from flowkeel.private import keys
from flowkeel.private.files import write_secret

DEFAULT_PARENT = Path("/var/lib/flowkeel-private")


class Basis(Model):
    """What cannot change without breaking every connection."""

    mode: str
    pool: tuple[str, ...]
    reveal: tuple[str, ...]
    dpi: bool = False

    @classmethod
    def of(cls, chain: PrivateChain) -> "Basis":
        reveal = tuple(sorted(set(chain.private.reveal)))
        return cls(mode=chain.mode, pool=tuple(map(str, chain.pool)), reveal=reveal, dpi=bool(chain.dpi))

    def differences(self, other: "Basis") -> str:
        return " and ".join(key for key, value in self if value != getattr(other, key))


class Policy(Model):
    format: Literal[1] = 1
    chain: str
    number: int
    """Names its label file."""
    basis: Basis
    digest: str
    """Of the user's rules."""
    rewrites: tuple[Rewrite, ...]
    """What the provider is to do."""
    permitted: tuple[Rewrite, ...]
    """What the gateway accepts: those, and earlier ones whose connections may still be open."""
    inspection: str | None = None
    """A digest of what `dpi` looks for."""


class Site:
    def __init__(self, chain: PrivateChain, directory: Path | None) -> None:
        self.directory = (directory or DEFAULT_PARENT / chain.name).absolute()
        self.key = Path(chain.private.key) if chain.private.key else self.directory / "key"
        self.tunnel_key = self.directory / "tunnel.key"
        self.control_socket = self.directory / "control.sock"
        self.running_file = self.directory / "running.json"
        self._chain = chain
        self._policy_file = self.directory / "policy.json"

    def labels(self, policy: Policy) -> Path:
        return self.directory / f"labels-{policy.number}"

    def inspection_file(self, policy: Policy, name: str) -> Path:
        return self.directory / f"dpi-{policy.number}-{name}"

    def policy(self) -> Policy | None:
        try:
            policy = Policy.model_validate_json(self._policy_file.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise FlowkeelError(f"{self._policy_file} is damaged, or a later Flowkeel wrote it") from None
        if policy.chain != self._chain.name:
            raise ConflictError(f"{self.directory} belongs to the chain {policy.chain}")
        return policy

    def require_policy(self) -> Policy:
        if (policy := self.policy()) is None:
            raise FlowkeelError(
                f"{self.directory} has no policy: run `flowkeel private provider`, or give --state-dir"
            )
        return policy

    def make_key(self) -> None:
        """Only for a new site. A key that is lost later, or that the file names, is never made silently."""
        if not self._chain.private.key and not self.key.exists():
            keys.generate(self.key)

    def make_tunnel_key(self) -> None:
        if not self.tunnel_key.exists():
            write_secret(self.tunnel_key, wireguard.generate_key())

    def draft(self, policy: Policy, former: Policy | None, inspection: Mapping[str, bytes]) -> None:
        """Begins the files of a policy that is not yet in force."""
        for path in self._files_of(policy.number):
            path.unlink()
        for name, content in inspection.items():
            write_secret(self.inspection_file(policy, name), content)
        if former:
            write_secret(self.labels(policy), self.labels(former).read_text(encoding="utf-8"))

    def commit(self, policy: Policy) -> None:
        """From here on, a gateway that starts has this policy, even after a power cut."""
        write_secret(self._policy_file, policy.model_dump_json(indent=1))

    def tidy(self, policy: Policy) -> None:
        for path in self._files_of("*") - self._files_of(policy.number):
            path.unlink()

    def _files_of(self, number: int | str) -> set[Path]:
        return {*self.directory.glob(f"labels-{number}"), *self.directory.glob(f"dpi-{number}-*")}

    def turn(self) -> AbstractContextManager[None]:
        """For a whole update, which may wait long for the provider."""
        return self._locked("update.lock", fcntl.LOCK_EX)

    def switching(self) -> AbstractContextManager[None]:
        """For giving the router a policy, so that one that is starting cannot miss an update."""
        return self._locked("switch.lock", fcntl.LOCK_EX)

    def claim(self) -> AbstractContextManager[None]:
        """For as long as a gateway runs."""
        return self._locked("gateway.lock", fcntl.LOCK_EX | fcntl.LOCK_NB)

    @contextmanager
    def _locked(self, name: str, how: int) -> Iterator[None]:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.directory.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise FlowkeelError(f"{self.directory} holds keys and clear rules: make it yours, with mode 0700")
        with (self.directory / name).open("ab") as lock:
            try:
                fcntl.flock(lock, how)
            except BlockingIOError:
                raise ConflictError(f"a gateway is already running for {self.directory}") from None
            yield

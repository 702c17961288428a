"""One unbroken spell as the leader, and the writes that it fences."""

import json
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

from flowkeel.control.etcd.client import Etcd
from flowkeel.errors import UnavailableError

LEADER = "leader"
_SEQUENCE = "sequence"


def _now() -> float:
    """Goes on while the machine sleeps, as etcd's clock does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Tenure:
    """All its methods but `remaining` block."""

    def __init__(self, etcd: Etcd, lease: int, created: int, sequence: bytes, asked_at: float) -> None:
        self._etcd = etcd
        self._lease = lease
        self._created = created
        self._sequence = sequence
        self._expires_at = asked_at + etcd.address.ttl

    @classmethod
    def claim(cls, etcd: Etcd, claimant: Mapping[str, str]) -> "Tenure | None":
        """None if another leads."""
        asked_at, lease = _now(), etcd.grant()
        # Both keys get the lease. The first write of the tenure takes it off the second.
        changes = {LEADER: json.dumps(claimant).encode(), _SEQUENCE: secrets.token_hex(8).encode()}
        _, found = etcd.transact([etcd.was_created(LEADER, 0)], changes, read=list(changes), lease=lease)
        if LEADER not in found or found[LEADER].lease != lease:
            return None
        return cls(etcd, lease, found[LEADER].created, found[_SEQUENCE].value, asked_at)

    @property
    def remaining(self) -> float:
        """Counted from the request, so it runs out here before etcd lets another lead."""
        return self._expires_at - _now()

    def renew(self) -> None:
        asked_at = _now()
        ttl = self._etcd.renew(self._lease)
        # A member that is cut off can renew a lease for a moment, but cannot serve this read.
        leader = self._etcd.get(LEADER).get(LEADER)
        if ttl <= 0 or leader is None or leader.created != self._created:
            raise UnavailableError("etcd has ended the lease")
        self._expires_at = asked_at + ttl

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        """Compare and swap: only while this tenure lasts, and only straight after its previous write.

        So a request that was given up and arrives late can never undo a later one.
        """
        following = secrets.token_hex(8).encode()
        conditions = [
            self._etcd.was_created(LEADER, self._created),
            self._etcd.has_value(_SEQUENCE, self._sequence),
        ]
        _, found = self._etcd.transact(conditions, {**changes, _SEQUENCE: following}, read=[_SEQUENCE])
        if _SEQUENCE not in found or found[_SEQUENCE].value != following:
            raise UnavailableError("etcd refused a write, as this controller no longer leads")
        self._sequence = following

    def upload(self, changes: Mapping[str, bytes | None]) -> None:
        """For values that their keys determine, whose order does not matter."""
        if not self._etcd.transact([self._etcd.was_created(LEADER, self._created)], changes)[0]:
            raise UnavailableError("etcd refused a write, as this controller no longer leads")

    def resign(self) -> None:
        """Spares the others the wait for the lease to end."""
        with suppress(UnavailableError):
            self._etcd.revoke(self._lease)

"""Blocking requests to whichever member of an etcd cluster answers. Keys are relative to the prefix."""

import base64
import json
import re
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import requests
from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import ConnectionFailedError, ConnectionTimeoutError, Etcd3Exception

from flowkeel.control.etcd.address import EtcdAddress
from flowkeel.errors import UnavailableError

_FIRST_TIMEOUT = 1.0
_PAUSE = 0.05

Json = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    value: bytes
    created: int
    """The etcd revision that made the key."""
    lease: int


class Etcd:
    """Any thread may use it. A request may be sent more than once, so each must be harmless to repeat."""

    def __init__(self, address: EtcdAddress) -> None:
        self.address = address
        self._member = 0
        self._token: str | None = None
        self._local = threading.local()
        self._closed = threading.Event()

    def close(self) -> None:
        """Ends the retries of every thread."""
        self._closed.set()

    def get(self, *keys: str) -> dict[str, Entry]:
        """Those of the keys that exist, all at one moment."""
        return self.transact([], {}, read=keys)[1]

    def scan(self, folder: str, page: int, *, values: bool = True) -> Iterator[tuple[str, bytes]]:
        """Everything under `folder/`, in order. The keys come without the folder."""
        start, end = f"{folder}/", self._key(f"{folder}0")
        while True:
            query = {"key": self._key(start), "range_end": end, "limit": page, "keys_only": not values}
            reply = self._call("kv/range", query)
            for key, entry in self._entries(reply).items():
                start = key + "\0"
                yield key.removeprefix(f"{folder}/"), entry.value
            if not reply.get("more"):
                return

    def was_created(self, key: str, revision: int) -> Json:
        """A condition. Revision 0 means that the key is absent."""
        return {"key": self._key(key), "target": "CREATE", "result": "EQUAL", "create_revision": revision}

    def has_value(self, key: str, value: bytes) -> Json:
        return {"key": self._key(key), "target": "VALUE", "result": "EQUAL", "value": _encode(value)}

    def transact(
        self,
        conditions: Sequence[Json],
        changes: Mapping[str, bytes | None],
        *,
        read: Sequence[str] = (),
        lease: int = 0,
    ) -> tuple[bool, dict[str, Entry]]:
        """Makes the changes if the conditions hold, and then reads in either case. None deletes a key."""
        reads = [{"request_range": {"key": self._key(key)}} for key in read]
        writes = [
            {"request_delete_range": {"key": self._key(key)}}
            if value is None
            else {"request_put": {"key": self._key(key), "value": _encode(value), "lease": lease}}
            for key, value in changes.items()
        ]
        reply = self._call("kv/txn", {"compare": conditions, "success": [*writes, *reads], "failure": reads})
        found: dict[str, Entry] = {}
        for response in reply.get("responses", ()):
            found |= self._entries(response.get("response_range", {}))
        return bool(reply.get("succeeded")), found

    def grant(self) -> int:
        return int(self._call("lease/grant", {"TTL": self.address.ttl})["ID"])

    def renew(self, lease: int) -> int:
        """The seconds that the lease now has, or 0 if it has ended."""
        return int(self._call("lease/keepalive", {"ID": lease})["result"].get("TTL", 0))

    def revoke(self, lease: int) -> None:
        self._call("kv/lease/revoke", {"ID": lease}, _FIRST_TIMEOUT)

    def _key(self, key: str) -> str:
        return _encode(f"{self.address.prefix}/{key}".encode())

    def _entries(self, reply: Json) -> dict[str, Entry]:
        return {
            base64.b64decode(kv["key"]).decode(errors="replace")[len(self.address.prefix) + 1 :]: Entry(
                base64.b64decode(kv.get("value", "")), int(kv["create_revision"]), int(kv.get("lease", 0))
            )
            for kv in reply.get("kvs", ())
        }

    def _call(self, path: str, body: Json, patience: float | None = None) -> Json:
        """Goes round the members for one ttl. Timeouts grow, so that a slow etcd still serves."""
        deadline = time.monotonic() + (patience or self.address.ttl)
        timeout, refusals, members = max(_FIRST_TIMEOUT, self.address.ttl / 5), 0, self.address.members
        while True:
            member = self._member
            try:
                return self._post(member, path, body, max(min(timeout, deadline - time.monotonic()), _PAUSE))
            except ConnectionTimeoutError:
                why, timeout = "no answer in time", 1.5 * timeout
            except (Etcd3Exception, requests.RequestException, OSError) as error:
                why = _cause(error)
                refusals += not isinstance(error, ConnectionFailedError)
                self._token = None  # It may have expired.
            self._member = (member + 1) % len(members)
            if refusals > len(members) or time.monotonic() >= deadline or self._closed.wait(_PAUSE):
                host, port = members[member]
                raise UnavailableError(f"cannot use etcd: {host}:{port}: {why}")

    def _post(self, member: int, path: str, body: Json, timeout: float) -> Json:
        host, port = self.address.members[member]
        scheme = "https" if self.address.tls else "http"
        client = Etcd3Client(host, port, scheme, timeout=timeout, api_path="/v3/", session=self._session())
        token = self._token
        if token is None and self.address.credentials:
            login = dict(zip(("name", "password"), self.address.credentials, strict=True))
            token = self._token = client.post(client.get_url("auth/authenticate"), json=login)["token"]
        headers = {"Authorization": token} if token else {}
        reply = client.post(client.get_url(path), json=body, headers=headers, allow_redirects=False)
        if not isinstance(reply, dict) or not reply.keys() & {"header", "result"}:
            raise ConnectionFailedError(json.dumps(reply))  # A stream's errors come with status 200.
        return reply

    def _session(self) -> requests.Session:
        if not hasattr(self._local, "session"):
            session = self._local.session = requests.Session()
            session.trust_env = False  # No proxy, and no .netrc.
            system = ssl.get_default_verify_paths()
            session.verify = self.address.ca or system.cafile or system.capath or True
            if self.address.cert and self.address.key:
                session.cert = (self.address.cert, self.address.key)
        result: requests.Session = self._local.session
        return result


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _cause(error: Exception) -> str:
    """The few words that matter, of etcd's JSON or of the HTTP library's nested exceptions."""
    text = str(getattr(error, "detail_text", None) or error)
    match = re.search(r'(?:"message": ?"|\[Errno -?\d+\] |\[SSL: \w+\] )([^"\'(]+)', text)
    return (match[1] if match else text[:300]).strip()

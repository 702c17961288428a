"""A chain together with the files that it names: everything that `apply` ships."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from flowkeel.chain import graph_text
from flowkeel.chain.model import Chain, ClickFunction
from flowkeel.hosts import HostKind

MAX_BUNDLE_BYTES = 32 << 20
MAX_LIBRARIES = 256

_CLICK_FOLDER = "files/click"
"""Holds every .click file, so that a library has one name, whoever requires it, and is read once."""


def library_path(user: str, name: str) -> str | None:
    """The path of a library that the file `user` requires. None if only a node can know."""
    if name.startswith("/") or "$" in name or "\0" in name:
        return None
    return posixpath.normpath(posixpath.join(posixpath.dirname(user), name))


def find_libraries(chain: Chain, read: Callable[[str], bytes | None]) -> list[str]:
    """The libraries that the chain's functions require, directly or not, and that `read` has.

    The search ends once there are more than MAX_LIBRARIES.
    """
    found: list[str] = []
    waiting = [function.click for function in chain.functions if isinstance(function, ClickFunction)]
    for user in waiting:
        for library in graph_text.libraries(_text(read(user) or b"")):
            path = library_path(user, library.name)
            if path and path not in found and len(found) <= MAX_LIBRARIES and read(path) is not None:
                found.append(path)
                waiting.append(path)
    return found


@dataclass(frozen=True)
class Bundle:
    chain: Chain
    files: Mapping[str, bytes]
    """Contents, by the path as the chain file spells it. A library's is relative to the chain file too."""

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}

    @cached_property
    def digest(self) -> str:
        whole = json.dumps([self.chain.document(), self.hashes], sort_keys=True)
        return hashlib.sha256(whole.encode()).hexdigest()

    def differs_only_in_waivers(self, other: "Bundle") -> bool:
        return self.files == other.files and self.chain.without_waivers() == other.chain.without_waivers()

    @cached_property
    def libraries(self) -> list[str]:
        return find_libraries(self.chain, self.files.get)

    def shipped_path(self, path: str) -> str:
        """Where a file lies beside the graph on a node. Only harmless characters of its name survive."""
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", path.rpartition("/")[2])[-80:].lstrip(".") or "file"
        if path not in self._click_files:
            return f"files/{self.hashes[path][:16]}/{name}"
        # Equal text in two folders may require different libraries.
        digest = hashlib.sha256(f"{self.hashes[path]}{posixpath.normpath(path)}".encode()).hexdigest()
        return f"{_CLICK_FOLDER}/{digest[:16]}-{name}"

    def shipped_files(self, host: HostKind = "bundled") -> dict[str, bytes]:
        unused = {*self.chain.packages().values()} - {*self.chain.packages(host).values()}
        return {
            self.shipped_path(path): self._for_host(path, host) if path in self._click_files else content
            for path, content in self.files.items()
            if path not in unused
        }

    @property
    def site_bundles(self) -> "list[Bundle]":
        return [Bundle(chain, self.files) for chain in self.chain.site_chains]

    def with_protection(self, **changes: object) -> "Bundle":
        return Bundle(self.chain.with_protection(**changes), self.files)

    @cached_property
    def _click_files(self) -> set[str]:
        return {*(f.click for f in self.chain.functions if isinstance(f, ClickFunction)), *self.libraries}

    def _for_host(self, path: str, host: HostKind) -> bytes:
        def shipped_name(name: str) -> str | None:
            library = library_path(path, name)
            return posixpath.basename(self.shipped_path(library)) if library in self.libraries else None

        text = graph_text.rename_libraries(_text(self.files[path]), shipped_name)
        text = text if host == "bundled" else graph_text.substitute_rewriters(text)
        return text.encode(errors="surrogateescape")


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")

"""A chain together with the files that it names: everything that `apply` ships."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from flowkeel.chain.model import Chain

MAX_BUNDLE_BYTES = 32 << 20


@dataclass(frozen=True)
class Bundle:
    chain: Chain
    files: Mapping[str, bytes]
    """Contents, by the path as the chain file spells it."""

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}

    def shipped_path(self, path: str) -> str:
        """Where a file lies beside the graph on a node. Only harmless characters of its name survive."""
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", path.rpartition("/")[2])[-80:].lstrip(".")
        return f"files/{self.hashes[path][:16]}/{name or 'file'}"

    def shipped_files(self) -> dict[str, bytes]:
        return {self.shipped_path(path): content for path, content in self.files.items()}

    def with_protection(self, **changes: object) -> "Bundle":
        return Bundle(self.chain.with_protection(**changes), self.files)

"""A private chain's `dpi` function, compiled."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from flowkeel.chain.functions.dpi import SOURCE_KEYS, Dpi
from flowkeel.chain.loader import ChainFile
from flowkeel.errors import InputError
from flowkeel.ids import exchange
from flowkeel.ids.compiler import Compilation, Sources, compile_rules
from flowkeel.ids.documents import GATEWAY_FILE, Document
from flowkeel.ids.program import fingerprint
from flowkeel.ids.tokens import Format
from flowkeel.outsourcing.clear_rules import private_chain
from flowkeel.rules.sources import Source


@dataclass(frozen=True)
class Inspection:
    function: Dpi
    source: Compilation | Document
    """A document is a gateway's file, made from a generator's offer."""

    @classmethod
    def of(cls, source: ChainFile) -> "Inspection | None":
        chain, files = private_chain(source), source.bundle.files
        if not (function := chain.dpi):
            return None
        if path := function.profile:
            return cls(function, Document.decode(files[path], str(source.path.parent / path), "gateway"))
        read = (
            [Source.decode(str(source.path.parent / path), files[path]) for path in getattr(function, key)]
            for key in SOURCE_KEYS
        )
        networks = [
            *(each.network for each in chain.inside.address),
            *(each.to for each in chain.inside.routes),
        ]
        defaults = {"HOME_NET": f"[{','.join(map(str, networks))}]"}
        given = {name: str(value) for name, value in function.variables.items()}
        form = Format(tuple(sorted({*function.lengths})), function.tokens, window=function.window)
        return cls(function, compile_rules(Sources(*read), form, given, defaults))

    @property
    def warnings(self) -> list[str]:
        if isinstance(self.source, Document):
            return []
        return self.source.warnings(probable_cause=self.function.probable_cause)

    @property
    def digest(self) -> str:
        if isinstance(self.source, Document):
            return hashlib.sha256(self.source.encode()).hexdigest()
        rules = fingerprint(
            self.source.enforced(probable_cause=self.function.probable_cause), self.source.form
        )
        rest = json.dumps([self.source.variables, self.function.reveal, self.function.cache_mib > 0])
        return hashlib.sha256(rules + rest.encode()).hexdigest()

    def files(self, key: Path) -> dict[str, bytes]:
        """The gateway's, and the provider's unless it has its own."""
        token_key, function = exchange.token_key_of(key), self.function
        if isinstance(self.source, Document):
            if not exchange.is_for(self.source, token_key):
                raise InputError(f"{function.profile} was made with another key than {key}")
            return {GATEWAY_FILE: self.source.encode()}
        rulings = self.source.enforced(probable_cause=function.probable_cause)
        return exchange.own_files(
            rulings, self.source, token_key, reveal=function.reveal, cached=function.cache_mib > 0
        )

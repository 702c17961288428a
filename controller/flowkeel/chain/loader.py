"""Reads a chain file and the files that it names."""

import json
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from flowkeel.chain.bundle import MAX_BUNDLE_BYTES, MAX_LIBRARIES, Bundle, find_libraries
from flowkeel.chain.document import Document, parse_document
from flowkeel.chain.explain import explain
from flowkeel.chain.fields import Location, Model
from flowkeel.chain.functions.base import Builtin
from flowkeel.chain.graph_text import defines_class
from flowkeel.chain.imports import import_rules
from flowkeel.chain.model import Chain
from flowkeel.chain.private import PrivateChain
from flowkeel.errors import InputError, Problem
from flowkeel.rules.convert import Conversion
from flowkeel.rules.sources import Source

MAX_CHAIN_FILE_BYTES = 1 << 20

_Model = TypeVar("_Model", bound=Model)


@dataclass(frozen=True)
class ChainFile:
    path: Path
    document: Document
    bundle: Bundle
    conversions: dict[str, Conversion] = field(default_factory=dict)
    """The rule files that the bundle holds in Flowkeel's format, by their path."""

    @property
    def is_private(self) -> bool:
        return isinstance(self.bundle.chain, PrivateChain)

    @property
    def warnings(self) -> list[str]:
        return [f"{path}: {note}" for path, each in self.conversions.items() for note in each.report.notes]

    def invalid(self, problems: list[Problem]) -> InputError:
        return _invalid(self.path, problems)


def read_document(path: Path) -> Document:
    try:
        return parse_document(_decode(_read(path, MAX_CHAIN_FILE_BYTES), path), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def interpret(document: Document, model: type[_Model], hints: type[Model] | None = None) -> _Model:
    """Errors suggest the keys of `hints`, or else of `model`."""
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        problems = [document.problem(*fault) for fault in explain(error, hints or model)]
        raise _invalid(Path(document.file), problems) from None


def load_private_settings(path: Path) -> PrivateChain:
    """Without its rule files, so that a gateway starts however they have been edited since."""
    document = read_document(path)
    if not _is_private(document):
        raise InputError(f"{path} has no key 'private'")
    return interpret(document, PrivateChain).relative_to(path.parent)


def _is_private(document: Document) -> bool:
    return isinstance(document.data, dict) and "private" in document.data


def load_chain(path: Path, *, private: bool = False) -> ChainFile:
    """Raises InputError with the file, line and cause of every fault that needs no router to find.

    The bundle of a private chain is in the clear, so only a caller that says `private` can get one.
    """
    return chain_of(path, read_document(path), private=private)


def chain_of(path: Path, document: Document, *, private: bool = False) -> ChainFile:
    outsourced = _is_private(document)
    if isinstance(document.data, dict) and document.data.keys() & {"pops", "manifest"}:
        raise InputError(f"{path} is a provider's or a tenant's, and this command takes a chain file")
    if outsourced and not private:
        raise InputError(
            f"{path} is a private chain: give this the one that `flowkeel private provider` writes"
        )
    chain = interpret(document, PrivateChain if outsourced else Chain, PrivateChain)
    if isinstance(chain, PrivateChain):
        chain = chain.relative_to(path.parent)

    files: dict[str, bytes] = {}
    problems: list[Problem] = []
    for location, name in chain.files().items():
        try:
            function = chain.functions[int(location[1])]
            raw = location in chain.packages() or (isinstance(function, Builtin) and function.RAW_FILES)
            files[name] = _read_named(path.parent / name, location, raw=raw)
        except OSError as error:
            problems.append(document.problem(location, f"cannot read {path.parent / name}: {error.strerror}"))
        except InputError as error:
            problems.extend(error.problems)
    if not problems:
        problems += _add_libraries(path, chain, document, files)
    try:
        conversions = {} if problems else import_rules(chain, files, path.parent, document.problem)
    except InputError as error:
        problems += error.problems
    if sum(map(len, files.values())) > MAX_BUNDLE_BYTES:
        message = f"the chain's files are larger than {MAX_BUNDLE_BYTES >> 20} MiB together"
        problems.append(document.problem(("functions",), message))
    if problems:
        raise _invalid(path, problems)
    return ChainFile(path, document, Bundle(chain, files), conversions)


def _add_libraries(path: Path, chain: Chain, document: Document, files: dict[str, bytes]) -> list[Problem]:
    """One that does not lie beside its user is left for each host to find, as Click does."""

    def read(name: str) -> bytes | None:
        if name not in files and sum(map(len, files.values())) <= MAX_BUNDLE_BYTES:
            try:
                files[name] = _read_named(path.parent / name, (), raw=False)
            except (FileNotFoundError, NotADirectoryError):
                return None
            except OSError as error:
                raise InputError(f"cannot read the library {path.parent / name}: {error.strerror}") from None
        return files.get(name)

    libraries = find_libraries(chain, read)
    if len(libraries) > MAX_LIBRARIES:
        return [
            document.problem(("functions",), f"the functions require more than {MAX_LIBRARIES} libraries")
        ]
    return [
        document.problem(
            location, f"{name} is also required as a library; move what is shared to a third file"
        )
        for location, name in chain.files().items()
        if posixpath.normpath(name) in libraries
    ]


def _read_named(path: Path, location: Location, *, raw: bool) -> bytes:
    content = _read(path, MAX_BUNDLE_BYTES)
    if raw:
        return content
    if (
        location[2:] in (("rules",), ("rules6",), ("ipsets",))
        and Source.decode(str(path), content).format != "native"
    ):
        return content
    text = _decode(content, path)
    if location[2:] == ("click",) and not defines_class(text, "Function"):
        raise _invalid(path, [Problem("the file must define 'elementclass Function'", str(path), 1)])
    return text.encode()


def _read(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise _invalid(path, [Problem(f"the file is larger than {limit >> 20} MiB", str(path), 1)])
    return content


def _decode(content: bytes, path: Path) -> str:
    """One spelling of the text, so that an editor's habits do not make a chain look changed."""
    try:
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _invalid(
            path, [Problem("this is not UTF-8; save the file as UTF-8", str(path), line)]
        ) from None


def _invalid(path: Path, problems: list[Problem]) -> InputError:
    return InputError(f"{path} is not valid", sorted(problems, key=lambda p: (p.file or "", p.line or 0)))

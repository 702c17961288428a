"""YAML as plain data that remembers the line of every key."""

from dataclasses import dataclass, field
from typing import NoReturn

import yaml

from flowkeel.chain.fields import MAX_DEPTH, Location
from flowkeel.errors import InputError, Problem

MAX_VALUES = 20_000  # Counted after aliases are expanded.


@dataclass
class Document:
    """Scalars stay text for the model to interpret, so `name: no` is a name and `vlan: 010` is ten."""

    file: str
    data: object = None
    lines: dict[Location, int] = field(default_factory=dict)

    def problem(self, location: Location, message: str) -> Problem:
        """A problem on the line of `location`, or of the nearest key above it that the file has."""
        while location and location not in self.lines:
            location = location[:-1]
        return Problem(message, self.file, self.lines.get(location, 1))


def parse_document(text: str, file: str) -> Document:
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, though YAML may not.
    document = Document(file)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        _refuse(document, *_syntax_error(error, text))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        _refuse(document, line, f"control character U+{error.character:04X} is not allowed")
    except RecursionError:
        _refuse(document, 1, f"nested more than {MAX_DEPTH} deep")
    if root is None:
        _refuse(document, 1, "the file is empty")
    document.lines[()] = root.start_mark.line + 1
    document.data = _convert(document, root, ())
    return document


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return 1, str(error)
    if text[mark.index : mark.index + 1] == "\t":
        return mark.line + 1, "YAML does not allow a tab here; use spaces"
    message = error.problem or "not valid YAML"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    return mark.line + 1, message


def _convert(document: Document, node: yaml.Node, location: Location) -> object:
    line = node.start_mark.line + 1
    if len(location) > MAX_DEPTH:
        _refuse(document, line, f"nested more than {MAX_DEPTH} deep")
    if len(document.lines) > MAX_VALUES:
        _refuse(document, line, f"more than {MAX_VALUES} values")
    if not node.tag.startswith("tag:yaml.org,2002:"):
        _refuse(document, line, f"the tag {node.tag} means nothing here")
    if isinstance(node, yaml.MappingNode):
        return _convert_mapping(document, node, location)
    if isinstance(node, yaml.SequenceNode):
        items = []
        for index, item in enumerate(node.value):
            document.lines[(*location, index)] = item.start_mark.line + 1
            items.append(_convert(document, item, (*location, index)))
        return items
    if node.tag.endswith(":null"):
        return None
    # JSON escapes a character beyond U+FFFF as a surrogate pair, which PyYAML leaves in halves.
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _convert_mapping(document: Document, node: yaml.MappingNode, location: Location) -> dict[str, object]:
    mapping: dict[str, object] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            _refuse(document, line, "a key must be a word")
        child = (*location, key.value)
        if key.value in mapping:
            _refuse(document, line, f"duplicate key {key.value!r}, first on line {document.lines[child]}")
        document.lines[child] = line
        mapping[key.value] = _convert(document, value, child)
    return mapping


def _refuse(document: Document, line: int, message: str) -> NoReturn:
    raise InputError(f"{document.file} is not valid", [Problem(message, document.file, line)])

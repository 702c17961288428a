"""Writes docs/elements/ from the `=c` comments in the elements' sources. Run it with `make reference`.

A comment has these sections, each opened by a line of its own:

    =c                    a synopsis line for each class
    =s CATEGORY           a one-line summary
    =d                    paragraphs; indented ones are shown as they are, or as a table after `Keywords:`
    =item KEYWORD, ...    another way to describe keywords
    =h NAME, ... r|w|rw   handlers
    =e                    an example
"""

import re
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/elements"
COMMENT = re.compile(r"^/\*\n(=c\n.*?)^\*/", re.DOTALL | re.MULTILINE)
KEYWORD_ROW = re.compile(r"  (\w+(?:, \w+)*)(?:\s+(.*))?")
INTRODUCTION = """\
# Elements

These pages are made by `make reference` from the `=c` comments in the sources, and a test checks them against
the keywords and handlers that the driver's elements really have. Any other keyword is refused by name.
Every element also has the handlers `name`, `class`, `config`, `ports` and `handlers`.
[The language](../language.md) describes the types of arguments.
"""


class CommentError(Exception):
    pass


@dataclass
class Row:
    """Keywords or handlers that share a description."""

    names: list[str]
    text: str
    access: str = ""


@dataclass
class Manual:
    source: Path
    synopsis: str = ""
    category: str = ""
    summary: str = ""
    paragraphs: list[str] = field(default_factory=list)
    keywords: list[Row] = field(default_factory=list)
    handlers: list[Row] = field(default_factory=list)
    example: str = ""

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"^\w+", self.synopsis, re.MULTILINE)))

    def take_description(self, text: str) -> None:
        in_keywords = False
        for paragraph in re.split(r"\n\n+", text):
            indented = paragraph.startswith("  ")
            if in_keywords and indented:
                self.take_keywords(paragraph)
            elif paragraph and paragraph != "Keywords:":
                self.paragraphs.append(paragraph)
            in_keywords = paragraph == "Keywords:" or (in_keywords and indented)

    def take_keywords(self, table: str) -> None:
        for line in table.splitlines():
            if row := KEYWORD_ROW.fullmatch(line):
                self.keywords.append(Row(row[1].split(", "), row[2] or ""))
            elif self.keywords and line.startswith("   "):
                self.keywords[-1].text += "\n" + line
            else:
                raise CommentError(f"expected two spaces and a keyword, not {line!r}")

    def take_section(self, kind: str, argument: str, text: str) -> None:
        if kind == "c":
            self.synopsis = re.sub(r"I<(\w+)>", r"\1", text)
        elif kind == "s":
            self.category, self.summary = argument, text
        elif kind == "d":
            self.take_description(text)
        elif kind == "item":
            self.keywords.append(Row(argument.split(", "), text))
        elif kind == "e":
            self.example = textwrap.dedent(text)
        elif kind == "h" and (heading := re.fullmatch(r"(.+) (r|w|rw)", argument)):
            self.handlers.append(Row(heading[1].split(", "), text, heading[2]))
        else:
            raise CommentError(f"cannot read the heading '={kind} {argument}'")


def read_manuals() -> list[Manual]:
    manuals = []
    for path in sorted(path for top in ("driver", "elements") for path in (ROOT / top).rglob("*.[ch][ch]")):
        source = path.read_text()
        for comment in COMMENT.finditer(source):
            manual = Manual(path.relative_to(ROOT))
            parts = re.split(r"^=(\w+) *(.*)\n", comment[1], flags=re.MULTILINE)[1:]
            try:
                for kind, argument, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
                    manual.take_section(kind, argument, text.strip("\n"))
                if not manual.classes:
                    raise CommentError("expected a synopsis after '=c'")
            except CommentError as error:
                line = source.count("\n", 0, comment.start()) + 1
                raise CommentError(f"{manual.source}:{line}: {error}") from None
            manuals.append(manual)
    return sorted(manuals, key=lambda manual: manual.classes[0].lower())


def markdown(text: str) -> str:
    """Code is quoted `so' or `so`. The rest must not be taken for markup."""
    parts = re.split(r"`([^`']+)[`']", text)
    parts[::2] = [re.sub(r"([*<$]|(?<!\w)_)", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [f"`{part}`" for part in parts[1::2]]
    return "".join(parts)


def table(headings: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in [headings, *rows]]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def fenced(text: str, language: str = "") -> str:
    return f"```{language}\n{textwrap.dedent(text)}\n```"


def names(row: Row) -> str:
    return ", ".join(f"`{name}`" for name in row.names)


def page(manual: Manual) -> str:
    blocks = [f"# {', '.join(manual.classes)}", fenced(manual.synopsis, "click")]
    blocks += [fenced(text) if text.startswith("  ") else markdown(text) for text in manual.paragraphs]
    if manual.keywords:
        rows = [[names(row), markdown(row.text)] for row in manual.keywords]
        blocks += ["## Keywords", table(["Keyword", "Meaning"], rows)]
    if manual.handlers:
        access = {"r": "read", "w": "write", "rw": "read, write"}
        rows = [[names(row), access[row.access], markdown(row.text)] for row in manual.handlers]
        blocks += ["## Handlers", table(["Handler", "Access", "Meaning"], rows)]
    if manual.example:
        blocks += ["## Example", fenced(manual.example, "click")]
    blocks.append(f"Made from [{manual.source}](../../{manual.source}). [All elements](README.md).")
    return "\n\n".join(blocks) + "\n"


def index(manuals: list[Manual]) -> str:
    rows = [
        [", ".join(f"[{name}]({m.classes[0]}.md)" for name in m.classes), m.category, markdown(m.summary)]
        for m in manuals
    ]
    return f"{INTRODUCTION}\n{table(['Element', 'Subject', 'Summary'], rows)}\n"


def pages(manuals: list[Manual]) -> dict[str, str]:
    return {"README.md": index(manuals)} | {f"{manual.classes[0]}.md": page(manual) for manual in manuals}


def main() -> None:
    try:
        wanted = pages(read_manuals())
    except CommentError as error:
        sys.exit(str(error))
    FOLDER.mkdir(exist_ok=True)
    for path in FOLDER.glob("*.md"):
        if path.name not in wanted:
            path.unlink()
    for name, text in wanted.items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    main()

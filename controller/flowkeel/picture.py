"""Draws a chain, and where its functions run, as DOT or SVG."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flowkeel.names import printable
from flowkeel.schema import ChainStatus

_INK, _FAINT = "#1c2733", "#66788a"
_FILLS = {"side": "#eef1f5", "function": "#d9e9fb", "replica": "#dcf3e4", "copying": "#fdf0cf"}
_LETTER, _LINE, _GAP, _MARGIN = 8, 18, 44, 16


@dataclass(frozen=True)
class Box:
    kind: str
    lines: list[str]


@dataclass(frozen=True)
class Picture:
    title: str
    columns: list[list[Box]]
    """Packets pass through the first box of each. Those below it hold copies of its state."""

    @classmethod
    def of(cls, spec: dict[str, Any], status: ChainStatus | None) -> "Picture":
        """`spec` is a `Chain.document()`."""
        columns = [[_side(spec, "inside")]]
        for function in spec["functions"]:
            lines = [function["name"], printable(function.get("type") or function["click"])]
            column = [Box("function", lines)]
            if status:
                placed = status.function(function["name"])
                others = (f for f in status.functions if f.name.startswith(f"{placed.name}@"))
                lines.append(f"on {', '.join(each.active for each in (placed, *others))}")
                role = "logger" if status.logger else "replica"
                column += [Box("replica", [node, role]) for node in placed.replicas]
                column += [Box("copying", [node, "copying"]) for node in placed.learners]
            columns.append(column)
        title = spec["name"]
        if status:
            title += f": {'protected' if status.protected else 'not protected'}, epoch {status.epoch}"
            title += f", spares: {', '.join(status.spares) or 'none'}"
        return cls(title, [*columns, [_side(spec, "outside")]])

    def dot(self) -> str:
        lines = [
            f'graph [label={_quoted([self.title])}, labelloc=t, fontname="sans-serif", nodesep=0.6];',
            'node [shape=box, style="rounded,filled", fontname="sans-serif"];',
        ]
        for x, column in enumerate(self.columns):
            for y, box in enumerate(column):
                lines.append(f'b{x}_{y} [label={_quoted(box.lines)}, fillcolor="{_FILLS[box.kind]}"];')
            lines += [f"b{x}_0 -> b{x}_{y} [style=dashed];" for y in range(1, len(column))]
        path = " -> ".join(f"b{x}_0" for x in range(len(self.columns)))
        lines.append(f"{{ rank=same; {path} [dir=both]; }}")
        return "digraph chain {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def svg(self) -> str:
        """The layout is a grid, so it needs no Graphviz."""
        widths = [
            32 + _LETTER * max(len(line) for b in column for line in b.lines) for column in self.columns
        ]
        lefts = [_MARGIN + sum(widths[:x]) + _GAP * x for x in range(len(widths))]
        first = _MARGIN + _LINE * max(len(column[0].lines) for column in self.columns)
        top, other = 3 * _MARGIN, _MARGIN + 2 * _LINE
        width = max(lefts[-1] + widths[-1], _MARGIN + _LETTER * len(self.title)) + _MARGIN
        height = top + first + (max(map(len, self.columns)) - 1) * (other + _GAP // 2) + _MARGIN
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
        root.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "13"}
        add_element(root, "rect", width=width, height=height, fill="white")
        add_element(root, "text", x=_MARGIN, y=28, fill=_INK, font_weight="bold").text = self.title
        for (left, wide), (right, _) in pairwise(zip(lefts, widths, strict=True)):
            arrow = f"M{left + wide + 3} {top + first // 2}m6 -4l-6 4l6 4m-6 -4H{right - 3}m-6 -4l6 4l-6 4"
            add_element(root, "path", d=arrow, stroke=_FAINT, fill="none")
        for left, wide, column in zip(lefts, widths, self.columns, strict=True):
            y = top
            for box in column:
                if y > top:
                    link = f"M{left + wide // 2} {y}v-{_GAP // 2}"
                    add_element(root, "path", d=link, stroke=_FAINT, stroke_dasharray="4 3")
                high = first if y == top else other
                _draw(root, box, left, y, wide, high)
                y += high + _GAP // 2
        indent(root)
        return tostring(root, encoding="unicode") + "\n"


def _side(spec: dict[str, Any], name: str) -> Box:
    side = spec[name]
    return Box(
        "side", [name, side["interface"] + (f".{side['vlan']}" if "vlan" in side else ""), *side["address"]]
    )


def _quoted(lines: list[str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _draw(root: Element, box: Box, x: int, y: int, width: int, height: int) -> None:
    add_element(
        root, "rect", x=x, y=y, width=width, height=height, rx=8, fill=_FILLS[box.kind], stroke=_FAINT
    )
    baseline = y + (height - _LINE * len(box.lines)) // 2 + 13
    for row, line in enumerate(box.lines):
        place = {"x": x + width // 2, "y": baseline + _LINE * row, "text_anchor": "middle"}
        add_element(root, "text", **place, fill=_INK, font_weight="normal" if row else "bold").text = line


def add_element(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})

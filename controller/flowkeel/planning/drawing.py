"""Draws a plan on its network, as SVG. Columns are by distance from the source."""

from collections import defaultdict
from xml.etree.ElementTree import Element, indent, tostring

from flowkeel.picture import add_element
from flowkeel.planning.checker import Usage
from flowkeel.planning.plan import Placement
from flowkeel.planning.problem import Problem
from flowkeel.planning.task import Task

_WHOLE = 45
"""Of a larger network, only the nodes that the plan uses are drawn."""
_INK, _FAINT, _TRAFFIC = "#1c2733", "#b8c2cc", "#1f6fb2"
_LETTER, _LINE, _ACROSS, _DOWN, _MARGIN, _TOP = 7, 16, 70, 22, 30, 56

_Box = tuple[int, int, int, int]
"""Its centre, width and height."""


def draw(problem: Problem, plan: Placement) -> str:
    usage, labels = Usage(problem, plan), _labels(problem, plan)
    boxes = _arrange(problem, labels)
    title = (
        f"Cost {plan.cost:g} for {problem.chain.throughput:g}, gap {plan.gap or 0:.1%}"
        if plan.feasible
        else f"No plan: {plan.reason}"
    )
    width = max(_LETTER * len(title), *(x + wide // 2 for x, _, wide, _ in boxes.values())) + 2 * _MARGIN
    height = max(y + high // 2 for _, y, _, high in boxes.values()) + _MARGIN
    root = Element(
        "svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", width=str(width)
    )
    root.attrib |= {"font-family": "sans-serif", "font-size": "12", "fill": _INK}
    add_element(root, "rect", width=width, height=height, fill="white")
    add_element(root, "text", x=_MARGIN, y=28, font_weight="bold").text = title
    lines, notes = add_element(root, "g", fill="none"), add_element(root, "g", text_anchor="middle")
    for link in sorted(problem.links, key=lambda link: usage.links.get(frozenset(link.between), 0)):
        if not boxes.keys() >= set(link.between):
            continue
        (x, y, wide, _), (x2, y2, wide2, _) = sorted(boxes[end] for end in link.between)
        load, bend = usage.links.get(frozenset(link.between), 0), _ACROSS if x == x2 else 0
        start, end = x + wide // 2, x2 + wide2 // 2 if bend else x2 - wide2 // 2
        middle = ((start + end) // 2, (y + y2) // 2)
        thickness = 1 + round(4 * min(load / problem.chain.throughput, 1), 1)
        curve = f"M{start} {y}Q{middle[0] + bend} {middle[1]} {end} {y2}"
        add_element(lines, "path", d=curve, stroke=_TRAFFIC if load else _FAINT, stroke_width=thickness)
        if load:
            add_element(
                notes,
                "text",
                x=middle[0] + bend // 2,
                y=middle[1] - 6,
                stroke="white",
                stroke_width=3,
                paint_order="stroke",
            ).text = f"{load:.4g}"
    for name, (x, y, wide, high) in boxes.items():
        fill = (
            "#d9e9fb"
            if any(each.node == name for each in plan.instances)
            else "#dcf3e4"
            if len(labels[name]) > 1
            else "#eef1f5"
        )
        add_element(
            notes,
            "rect",
            x=x - wide // 2,
            y=y - high // 2,
            width=wide,
            height=high,
            rx=6,
            fill=fill,
            stroke=_FAINT,
        )
        for row, line in enumerate(labels[name]):
            add_element(
                notes,
                "text",
                x=x,
                y=y - high // 2 + _LINE * (row + 1),
                font_weight="normal" if row else "bold",
            ).text = line
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _labels(problem: Problem, plan: Placement) -> dict[str, list[str]]:
    notes = [(problem.chain.source, "source"), (problem.chain.target, "target")]
    notes += [
        (each.node, f"{each.count} {each.function} {each.offering}: {each.throughput:.4g}")
        for each in plan.instances
    ]
    notes += [(each.node, f"replica of {each.function} on {each.of}") for each in plan.replicas]
    notes += [(plan.spare, "spare")] if plan.spare else []
    used = {*(name for name, _ in notes), *(name for route in plan.routes for name in route.path)}
    shown = [name for name in problem.nodes if name in used or len(problem.nodes) <= _WHOLE]
    return {name: [name, *(note for node, note in notes if node == name)] for name in shown}


def _arrange(problem: Problem, labels: dict[str, list[str]]) -> dict[str, _Box]:
    task, columns, neighbours = Task(problem), defaultdict[int, list[str]](list), defaultdict(list)
    for name, distance in zip(task.names, task.hops(task.source), strict=True):
        columns[distance] += [name] if name in labels else []
    for link in problem.links:
        for one, other in (link.between, link.between[::-1]):
            neighbours[one].append(other)
    heights = {name: _LINE * len(lines) + _LINE // 2 for name, lines in labels.items()}
    tallest = max(sum(heights[name] + _DOWN for name in names) for names in columns.values())
    boxes: dict[str, _Box] = {}

    def level(name: str) -> float:
        """Of its neighbours so far, so that few links cross."""
        placed = [boxes[other][1] for other in neighbours[name] if other in boxes]
        return sum(placed) / len(placed) if placed else 0

    left = _MARGIN
    for names in (names for _, names in sorted(columns.items()) if names):
        wide = _LINE + _LETTER * max(len(line) for name in names for line in labels[name])
        top = _TOP + (tallest - sum(heights[name] + _DOWN for name in names)) // 2
        for name in sorted(names, key=level):
            boxes[name] = (left + wide // 2, top + heights[name] // 2, wide, heights[name])
            top += heights[name] + _DOWN
        left += wide + _ACROSS
    return boxes

"""Has the driver load a policy, as a node would."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flowkeel.errors import FlowkeelError, InputError, Problem
from flowkeel.hosts import find_host
from flowkeel.rules.sources import Source

_TIMEOUT = 120
_FILE = "policy"
_GRAPH = "Idle -> fw :: Firewall({}, CAPACITY 1) -> Discard; Idle -> [1]fw[1] -> Discard"
_PLACE = re.compile(rf"\b({_FILE}|set\d+):(\d+): (.*)")


def load_policy(
    name: str, text: str, locate: Callable[[int, str], Problem], sets: Mapping[str, Source] = {}
) -> dict[str, Any]:
    """What Firewall's `policy` handler says of it. `locate` places a fault on a line of `text`."""
    program = find_host().program
    lists = {f"set{number}": source for number, source in enumerate(sets.values())}
    arguments = [f"RULES {_FILE}", *(f"SET {each} {file}" for each, file in zip(sets, lists, strict=True))]
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        (Path(folder) / _FILE).write_text(text, encoding="utf-8")
        for file, source in lists.items():
            (Path(folder) / file).write_text(source.text, encoding="utf-8")
        try:
            result = subprocess.run(
                [program, "-q", "-h", "fw.policy", "-e", _GRAPH.format(", ".join(arguments))],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FlowkeelError(f"{program} did not load {name} in {_TIMEOUT} s") from None
    if result.returncode == 0:
        return dict(json.loads(result.stdout))
    problems = [
        locate(int(line), message) if file == _FILE else Problem(message, lists[file].name, int(line))
        for file, line, message in _PLACE.findall(result.stderr)
    ]
    cause = " ".join(result.stderr.split()) or f"{program} ended with status {result.returncode}"
    raise InputError(f"{name} is not valid", problems or [Problem(cause, name)])

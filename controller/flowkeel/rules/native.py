"""Has the driver load a policy, as a node would."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flowkeel.errors import FlowkeelError, InputError, Problem
from flowkeel.hosts import find_host

_TIMEOUT = 120
_FILE = "policy"
_GRAPH = f"Idle -> fw :: Firewall(RULES {_FILE}, CAPACITY 1) -> Discard; Idle -> [1]fw[1] -> Discard"
_PLACE = re.compile(rf"\b{_FILE}:(\d+): (.*)")


def load_policy(name: str, text: str, locate: Callable[[int, str], Problem]) -> dict[str, Any]:
    """What Firewall's `policy` handler says of it. `locate` places a fault on a line of `text`."""
    program = find_host().program
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        (Path(folder) / _FILE).write_text(text, encoding="utf-8")
        try:
            result = subprocess.run(
                [program, "-q", "-h", "fw.policy", "-e", _GRAPH],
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
    problems = [locate(int(line), message) for line, message in _PLACE.findall(result.stderr)]
    cause = " ".join(result.stderr.split()) or f"{program} ended with status {result.returncode}"
    raise InputError(f"{name} is not valid", problems or [Problem(cause, name)])

"""Has libnftables turn a file into JSON, in namespaces of its own: the machine's rules are never touched."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from flowkeel.errors import FlowkeelError, InputError, Problem, UnavailableError
from flowkeel.programs import find_program
from flowkeel.rules import nft_child
from flowkeel.rules.nft_source import Script, outline
from flowkeel.rules.sources import Source

_TIMEOUT = 120
_FILE = "rules.nft"
_ERROR = re.compile(rf"^(?:\S*{_FILE}:(\d+):[\d-]+: |.*?)Error: (.*)", re.MULTILINE)
_OTHERWISE = "or give the output of 'nft -j list ruleset'"


def load(source: Source) -> tuple[str, Script]:
    """The JSON, and the text that it came from."""
    script = Script.gather(source)
    try:
        return _load(source, script), script
    except InputError as error:
        lowered = script.in_lower_case()
        if lowered.text == script.text:
            raise
        try:
            return _load(source, lowered), lowered
        except InputError:
            raise error from None


def _load(source: Source, script: Script) -> str:
    result = _run_child(script, ["--user", "--map-root-user"])
    # Root needs no user namespace, and outside one the kernel takes a transaction of any size.
    too_long = "Message too long" in result.stdout + result.stderr
    if os.geteuid() == 0 and (too_long or result.stderr.startswith("unshare:")):
        result = _run_child(script, [])
        too_long = "Message too long" in result.stdout + result.stderr
    if result.returncode == 0:
        return result.stdout
    if too_long:
        raise FlowkeelError(
            f"{source.name} is more than the kernel takes from a user at once: raise net.core.wmem_max, "
            f"run as root, {_OTHERWISE}"
        )
    if result.returncode == nft_child.NO_LIBRARY:
        raise UnavailableError(f"libnftables is missing: install nftables, {_OTHERWISE}")
    if result.returncode != nft_child.REFUSED:
        cause = result.stderr.strip().rpartition("\n")[2] or f"status {result.returncode}"
        raise UnavailableError(f"cannot load {source.name} ({cause}): allow user namespaces, {_OTHERWISE}")
    problems = []
    for line, message in _ERROR.findall(result.stdout):
        cause = "host names are not looked up" if "resolve hostname" in message.lower() else message
        if line and script.lines:
            place = script.lines[min(int(line), len(script.lines)) - 1]
            problems.append(place.problem(f"{cause}, in: {place.text[:80]}"))
        else:
            problems.append(Problem(cause, source.name))
    raise InputError(f"nftables does not accept {source.name}", dict.fromkeys(problems))


def _run_child(script: Script, options: list[str]) -> subprocess.CompletedProcess[str]:
    ours = Path("/proc/self/ns/net").stat().st_ino
    child = [sys.executable, "-I", "-S", nft_child.__file__, _FILE, str(ours), find_program("ip")]
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        (Path(folder) / _FILE).write_text(script.text, encoding="utf-8")
        try:
            return subprocess.run(
                [find_program("unshare"), "--net", *options, *child, *sorted(outline(script).devices)],
                cwd=folder,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FlowkeelError(f"libnftables did not load the file in {_TIMEOUT} s") from None

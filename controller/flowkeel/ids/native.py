"""Runs flowkeel-dpi, which has PCRE2, the garbled circuits and the BlindBox proxies."""

import json
import os
import subprocess
from collections.abc import Sequence
from typing import NoReturn

from flowkeel.errors import FlowkeelError, InputError
from flowkeel.hosts import find_own_program
from flowkeel.ids.model import Regex


def _command(job: str, options: dict[str, object]) -> list[str]:
    if (program := find_own_program("flowkeel-dpi")) is None:
        raise FlowkeelError("cannot find flowkeel-dpi: run make")
    # A file's name need not be UTF-8, which JSON must be.
    texts = {
        key: os.fsencode(value).hex() if isinstance(value, str) else value for key, value in options.items()
    }
    return [program, job, json.dumps(texts)]


def run(job: str, given: bytes = b"", **options: object) -> bytes:
    result = subprocess.run(_command(job, options), input=given, capture_output=True, check=False)
    if result.returncode != 0:
        message = (
            result.stderr.decode(errors="replace").strip() or f"flowkeel-dpi ended with {result.returncode}"
        )
        raise InputError(message) if result.returncode == 2 else FlowkeelError(message)
    return result.stdout


def become(job: str, **options: object) -> NoReturn:
    command = _command(job, options)
    os.execv(command[0], command)


def regex_faults(regexes: Sequence[Regex]) -> list[str]:
    """For each, what PCRE2 says against it, or an empty string."""
    listed = [[regex.pattern.hex(), regex.flags] for regex in regexes]
    return list(json.loads(run("regex", json.dumps(listed).encode()))) if listed else []

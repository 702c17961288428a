"""Runs a gateway and a detector over a capture."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flowkeel.errors import InputError
from flowkeel.hosts import find_host
from flowkeel.ids.compiler import Compilation, Ruling
from flowkeel.ids.documents import DETECTOR_FILE, GATEWAY_FILE
from flowkeel.ids.exchange import own_files, token_key_of
from flowkeel.private.keys import generate

_GRAPH = f"""
match :: KeywordMatch(key, {GATEWAY_FILE}, CAPTURE true, MIDSTREAM true, MTU 9000, EVE eve.json,
                      MEMORY 256 MiB, BUFFER 4 MiB, FLOW_MEMORY 2 GiB);
FromDump(capture, STOP true, FORCE_IP true) -> match -> Discard;  Idle -> [1]match[1] -> Discard;
match[2] -> detect :: KeywordDetect({DETECTOR_FILE}, MTU 9000) -> Discard;  Idle -> [1]detect[1] -> [2]match;
"""


@contextmanager
def scanned(capture: Path, rulings: Sequence[Ruling], compilation: Compilation) -> Iterator[tuple[Path, str]]:
    """Gives the file of alerts, and the driver's warnings."""
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as name:
        folder = Path(name)
        generate(folder / "key")
        files = own_files(rulings, compilation, token_key_of(folder / "key"), reveal=False, cached=False)
        for file, content in files.items():
            (folder / file).write_bytes(content)
        (folder / "capture").symlink_to(capture.absolute())
        command = [str(find_host().program), "-e", _GRAPH]
        result = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
        said = (line.rpartition("capture: ") for line in result.stderr.splitlines())
        messages = "\n".join(f"{capture}: {rest}" for _, found, rest in said if found)
        if result.returncode != 0:
            raise InputError(messages or result.stderr.strip())
        yield folder / "eve.json", messages

"""Runs a gateway's elements over a capture."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flowkeel.errors import FlowkeelError
from flowkeel.private.engine import Site, workshop

Mode = Literal["flow", "endpoint"]

_GRAPH = """
    enc :: PrefixMatchEncrypt({arguments}, MODE {mode}, CAPTURE true);
    input :: FromDump(input.file, STOP true, FORCE_IP true);
    input[1] -> other :: Counter -> Discard;
    input -> {path} -> output :: ToDump(output.file, SNAPLEN 0, ENCAP IP, EXTRA_LENGTH false);
    DriverManager(wait, write enc.flush, write output.flush, print >drops {half}.drops,
                  print >counts "$(input.count) $(other.count) $(output.count)");
"""


@dataclass(frozen=True)
class Tally:
    read: int
    written: int
    joined: int
    """Fragments that went into a datagram which is counted for another."""
    dropped: dict[str, int]
    warnings: list[str]

    def lines(self) -> list[str]:
        parts = [f"{self.read} packets read", f"{self.written} written"]
        parts += [f"{self.joined} joined to other fragments"] if self.joined else []
        head = ", ".join([*parts, f"{sum(self.dropped.values())} dropped"])
        return [head, *(f"  {reason}: {count}" for reason, count in self.dropped.items())]


def transform(site: Site, mode: Mode, source: Path, target: Path, *, decrypt: bool) -> Tally:
    """`target` changes only if all goes well."""
    is_file = target.is_file() or not target.exists()
    folder = target.resolve().parent if is_file else None
    with tempfile.TemporaryDirectory(prefix=".flowkeel-", dir=folder) as drafts:
        draft = Path(drafts) / target.name
        with workshop(site, input=source, output=draft) as shop:
            half = "dec" if decrypt else "enc"
            path = "dec :: PrefixMatchDecrypt(enc)" if decrypt else "enc"
            graph = _GRAPH.format(arguments=", ".join(shop.arguments), mode=mode, path=path, half=half)
            warnings = shop.run(graph + ("Idle -> enc -> Discard" if decrypt else ""))
            if failures := [problem.message for problem in warnings if problem.file == str(draft)]:
                raise FlowkeelError(f"cannot write {target}: {failures[0]}")
            ip, other, written = map(int, shop.read("counts").split())
            words = shop.read("drops").split()
        if is_file:
            draft.replace(target.resolve())
        else:
            with draft.open("rb") as made, target.open("wb") as stream:
                shutil.copyfileobj(made, stream)
    dropped = {"not_ip": other} if other else {}
    dropped |= {reason: int(count) for reason, count in zip(words[::2], words[1::2], strict=True)}
    joined = max(0, ip + other - written - sum(dropped.values()))
    return Tally(ip + other, written, joined, dropped, [*map(str, warnings)])

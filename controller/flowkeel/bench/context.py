"""What every measure is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flowkeel.bench.classbench import Filter
from flowkeel.bench.runs import CannotRunError


@dataclass(frozen=True)
class Context:
    driver: Path
    scratch: Path
    """A directory that is removed at the end."""
    say: Callable[[str], None]
    """Reports progress."""
    runs: int | None = None
    """None leaves it to each measure."""
    fastclick: Path | None = None
    graph: Path | None = None
    classbench: Sequence[Filter] = ()
    observe: float = 10
    """Seconds for which to watch each profile for false alarms."""
    click: Path | None = None
    capture: Path | None = None

    def need_fastclick(self) -> Path:
        if self.fastclick is None:
            raise CannotRunError("name an installed FastClick with --fastclick")
        return self.fastclick

    def need_click(self) -> Path:
        if self.click is None:
            raise CannotRunError("name an installed Click with --click")
        return self.click

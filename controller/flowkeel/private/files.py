"""Writes files whole or not at all."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowkeel.errors import InputError


@contextmanager
def _folder_of(path: Path) -> Iterator[int]:
    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield folder
    finally:
        os.close(folder)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps out other commands that would change it. The lock is on its folder, as the file is replaced."""
    with _folder_of(path) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def write_secret(path: Path, content: str | bytes, *, replace: bool = True) -> None:
    """With mode 0600, and on disk when this returns. Without `replace`, it may raise FileExistsError."""
    target = path.resolve()
    with _folder_of(path) as folder:
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".flowkeel-")
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                if replace and target.exists() and os.geteuid() == 0:
                    os.fchown(descriptor, target.stat().st_uid, target.stat().st_gid)
                os.fsync(descriptor)
            if replace:
                draft.replace(target)
            else:
                target.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)
        os.fsync(folder)


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuses one that would destroy an input or a key, or that cannot be written."""
    for path in filter(None, inputs):
        if output.resolve() == path.resolve() or (
            output.exists() and path.exists() and output.samefile(path)
        ):
            raise InputError(f"the output would overwrite {path}")
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: it is a folder, or its folder does not exist")
    if output.is_file():
        with output.open("rb") as file:
            if file.read(16).startswith((b"flowkeel-key", b"flowkeel-labels")):
                raise InputError(f"the output would overwrite {output}, which holds keys or labels")

"""Opens the store that the operator chose."""

import logging
import os
from pathlib import Path

from flowkeel.control.store import Store
from flowkeel.endpoints import ensure_token
from flowkeel.names import check_name

log = logging.getLogger(__name__)


def open_store(data_dir: Path, url: str | None, name: str | None) -> Store:
    path = data_dir / "store.db"
    if url is None:
        return Store(path)
    # Only now, as the HTTP library takes a while to import.
    from flowkeel.control.etcd.address import EtcdAddress
    from flowkeel.control.etcd.store import EtcdStore

    address = EtcdAddress.parse(url)
    name = check_name(name or os.uname().nodename.partition(".")[0], "controller")
    if path.exists():
        log.warning("%s is not used with --store; `flowkeel store move` takes its chains to etcd", path)
    return EtcdStore(address, name, ensure_token(data_dir / "agent.token"))

"""Finds what a private chain's rules cannot do on ciphertext, before anything is deployed."""

import tempfile
from pathlib import Path

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.loader import ChainFile
from flowkeel.outsourcing.clear_rules import private_chain
from flowkeel.outsourcing.inspection import Inspection
from flowkeel.outsourcing.provider import Delivery
from flowkeel.outsourcing.site import Site
from flowkeel.outsourcing.update import Updater


def rehearse(source: ChainFile) -> Bundle | None:
    """Encrypts the policy with a throwaway key. Returns the provider's chain, if it has one."""
    chain = private_chain(source).with_private(key=None)
    if chain.dpi and chain.dpi.profile:  # It fits only the real key.
        Inspection.of(source)
        chain = chain.model_copy(update={"functions": chain.functions[1:]})
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        ciphertext = Updater.of(source, chain, Site(chain, Path(folder))).preview()
    if chain.private.provider.type == "nftables":
        return None
    return Delivery(chain, ciphertext, gateway_key="").bundle

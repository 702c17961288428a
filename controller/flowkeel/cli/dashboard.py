"""`flowkeel dashboard`."""

import json
import os
from contextlib import suppress
from typing import Annotated

import typer

from flowkeel.cli.common import Json

_TIMEOUT = 5.0


def dashboard(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any that is free.")
    ] = 7640,
    as_json: Json = False,
) -> None:
    """Bring the dashboard to a browser on this machine, until interrupted."""
    import asyncio
    from urllib.parse import urlencode

    from flowkeel.client import Client
    from flowkeel.endpoints import Endpoint
    from flowkeel.forwarder import Forwarder

    client = Client.from_environment(_TIMEOUT)
    client.history(limit=1)  # Finds the leader, or says what is wrong.
    with Endpoint("127.0.0.1", port).listen() as listener, suppress(KeyboardInterrupt):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        # A browser's history keeps a link, so only a lab's token goes into one.
        if os.environ.get("FLOWKEEL_API"):
            advice = f"open {url} and sign in with a token"
        else:
            url += f"#{urlencode({'token': client.transport.token})}"
            advice = f"open {url}"
        print(json.dumps({"url": url}) if as_json else advice, flush=True)
        asyncio.run(Forwarder(client).serve(listener))

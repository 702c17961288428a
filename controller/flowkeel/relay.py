"""Joins two connections, for the API's TLS and for `flowkeel dashboard`."""

import asyncio
from contextlib import suppress

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def relay(first: Streams, second: Streams) -> None:
    """Returns when either side has ended. What that side sent is still delivered."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()

    ways = [asyncio.create_task(copy(first[0], second[1])), asyncio.create_task(copy(second[0], first[1]))]
    try:
        await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for way in ways:
            way.cancel()
        first[1].close()
        second[1].close()

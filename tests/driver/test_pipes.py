"""Dumps that are read from a pipe whose writer pauses."""

import os
import zlib

import pytest

from .test_hotswap import swap


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    # Opened both ways, so that it need not wait for the driver.
    with (tmp_path / "pipe").open("r+b", buffering=0) as writer:
        yield writer


@pytest.fixture(params=["capture", "gzip", "summary", "crlf"])
def dump(request, packets, tmp_path):
    """The element, the bytes up to the end of the first packet, and a function that gives another's."""
    if request.param in ("summary", "crlf"):
        ending = b"\r\n" if request.param == "crlf" else b"\n"
        return "FromIPSummaryDump", b"!data sport" + ending + b"1" + ending, lambda: b"2" + ending
    packets.write("in.pcap", packets.frames(1))
    whole = (tmp_path / "in.pcap").read_bytes()
    if request.param == "capture":
        return "FromDump", whole, lambda: whole[24:]
    packer = zlib.compressobj(wbits=31)

    def pack(data):
        return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)

    return "FromDump", pack(whole), lambda: pack(whole[24:])


@pytest.mark.parametrize("path", ["", "-> Unqueue"], ids=["push", "pull"])
def test_a_pause_holds_up_neither_packets_nor_the_router(start, eventually, pipe, dump, path):
    element, first, another = dump
    pipe.write(first)
    graph = f"{element}(pipe, STOP true) {path} -> c :: Counter -> Discard"
    router = start(graph, "-R")
    for count in (1, 2, 3):
        eventually(lambda count=count: router.control.number("c.count") == count)
        eventually(router.sleeps)
        if count == 2:
            swap(router.control, graph)
        pipe.write(another())
    pipe.close()
    assert router.process.wait(60) == 0

"""A user's package, compiled against the driver's headers."""

import os

import pytest


@pytest.fixture(scope="module")
def package(compile_package):
    return compile_package("sample_package.cc")


def test_found_through_clickpath(click, package):
    result = click.run(
        "-e", "require(sample)", "-h", "packages", env=os.environ | {"CLICKPATH": package.parent}
    )
    assert (result.stdout, result.stderr) == ("sample\n", "sample: cleaned up\n")


@pytest.mark.parametrize("path", ["", "-> Unqueue"], ids=["push", "pull"])
@pytest.mark.parametrize("size", [1, 300, 20000])
def test_single_packet_elements_among_batches(click, packets, package, path, size):
    frames = packets.frames(100)
    packets.write("in.pcap", frames)
    click.succeed(
        f"""require(package "{package}");
            FromDump(in.pcap, STOP true) -> Halve -> Wrap({"x" * size}) {path} -> ToDump(out.pcap, 0)"""
    )
    assert packets.read("out.pcap") == [b"x" * size + frame + b"x" * size for frame in frames[::2]]


def test_arguments_and_timers(click, package):
    graph = f"""require(package "{package}"); Idle -> w :: Wrap(x) -> Idle; DriverManager(wait 10.1s);
                d :: Describe(0.25s, TAG a, NET 198.18/15, TAG "b c", PEER w)"""
    expected = ['250 198.18.0.0 255.254.0.0 a, "b c" w', "40"]
    assert click.values(graph, "d.description d.periods", "--simtime") == expected
    assert "PEER: 'd' is of class Describe, not Wrap" in click.refusal(graph.replace("PEER w", "PEER d"))


def test_file_that_is_no_package(click, tmp_path):
    (tmp_path / "broken.uo").write_text("text")
    assert click.refusal("require(package broken)").startswith("config:1: cannot load package 'broken'")

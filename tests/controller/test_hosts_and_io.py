"""A chain file's choice of host and I/O, and the files that each host is sent."""

import json
import subprocess

import pytest

from flowkeel.agent.supervisor import Settings
from flowkeel.chain.check import check_on_its_hosts
from flowkeel.chain.composer import compose, example_node
from flowkeel.chain.devices import dpdk_arguments
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError
from flowkeel.hosts import GRAPH_FILE, stage

MONITOR = "{name: mon, type: monitor}"
FUNCTION = "elementclass Function { input[0] -> %s -> [0]output; input[1] -> [1]output }\n"


@pytest.fixture
def chain(edge, tmp_path):
    """Loads conf/edge.yaml with more keys, other functions in the monitor's place, and files beside it."""

    def load(keys="", *functions, **files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('__', '/')}.click"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return load_chain(
            edge(("functions:", f"{keys}\nfunctions:"), (MONITOR, "\n  - ".join(functions) or MONITOR))
        )

    return load


def graph(source, host):
    return compose(source.bundle, example_node(source.bundle.chain, host=host)).text


@pytest.mark.parametrize(
    ("keys", "line", "cause"),
    [
        ("host: clik", 6, "expected 'bundled', 'click' or 'fastclick'"),
        ("nodes: [a, b]\nhosts: {c: click}", 7, "hosts.c: c is not among the chain's nodes"),
        ("io: xdp", 6, "expected 'packet', 'dpdk' or 'netmap'"),
        ("io: {type: dpdk, queue: 2}", 6, "did you mean 'queues'?"),
        ("io: {type: packet,\n  queues: 2}", 7, "io.queues: only 'type: dpdk' has this"),
        ("io: {type: dpdk, pci: {lan: '3:0.0'}}", 6, "like 0000:03:00.0"),
        ("io: {type: dpdk, pci: {eth7: '0000:03:00.0'}}", 6, "eth7 is not one of the chain's interfaces"),
        ("io: {type: dpdk, pci: {lan: '0000:03:00.0', wan: '0000:03:00.0'}}", 6, "appears twice"),
        ("io: {type: dpdk, eal: ['--', x]}", 6, "no '--'"),
        ('io: {type: dpdk, eal: "a\\nIdle"}', 6, "one word an item"),
        ("io: {type: dpdk, queues: 2}\nthreads: {n1: 1}", 7, "each of the 2 queues needs a thread"),
        ("host: click\nhosts: {n2: bundled}\nio: netmap", 8, "the bundled driver does not support netmap"),
    ],
)
def test_a_bad_choice_is_refused_with_its_line(chain, keys, line, cause):
    with pytest.raises(InputError) as caught:
        chain(keys)
    assert [(problem.line, cause in problem.message) for problem in caught.value.problems] == [(line, True)]


@pytest.mark.parametrize("host", ["click", "fastclick"])
def test_an_upstream_hosts_heartbeats_wait_in_no_queue(chain, host):
    assert "FabricLink :: FabricDevice(fabric, MTU 1500) -> [2]node[2] -> FabricLink;" in graph(chain(), host)


def test_netmap_uses_each_upstream_hosts_own_elements_and_the_bundled_driver_refuses_it(chain, flowkeel):
    source = chain("io: netmap")
    for interface in ("lan", "wan", "fabric"):
        assert f"FromDevice(netmap:{interface}, METHOD NETMAP" in graph(source, "click")
        assert f"Queue(4096) -> ToDevice(netmap:{interface}, METHOD NETMAP" in graph(source, "click")
        assert f"FromNetmapDevice(netmap:{interface}," in graph(source, "fastclick")
        assert f"ToNetmapDevice(netmap:{interface}," in graph(source, "fastclick")
    for command in ("validate", "render"):
        result = flowkeel(command, source.path)
        assert (result.returncode, "does not support netmap" in result.stderr) == (2, True)
    source = chain("io: netmap\nhost: fastclick\nhosts: {n2: click}")
    assert flowkeel("validate", source.path).returncode == 0
    assert "FromNetmapDevice" in flowkeel("render", source.path).stdout
    assert "METHOD NETMAP" in flowkeel("render", source.path, "--node", "n2").stdout


def test_dpdk_ports_are_numbered_as_dpdk_does_and_each_queue_has_a_thread(
    chain, driver, tmp_path, monkeypatch
):
    source = chain(
        "io: {type: dpdk, pci: {wan: '0000:03:00.1'}, queues: 2, cores: [4, 6], eal: --iova-mode=va}"
    )
    ports = dpdk_arguments(source.bundle.chain)
    assert ports == [
        "--allow=0000:03:00.1",
        "--vdev=net_af_xdp0,iface=lan,start_queue=0,queue_count=2",
        "--vdev=net_af_xdp1,iface=fabric,start_queue=0,queue_count=2",
        "--iova-mode=va",
    ]
    for host in ("bundled", "click"):
        expected = [
            "FromDPDKDevice(1, QUEUE 1",
            "FromDPDKDevice(0000:03:00.1, QUEUE 0",
            "ToDPDKDevice(2",
            "Rx2q1 1)",
        ]
        assert [text for text in expected if text not in graph(source, host)] == []
    assert "FromDPDKDevice(1, N_QUEUES 2, MAXTHREADS 2" in graph(source, "fastclick")
    stage(tmp_path, graph(source, "bundled"), source.bundle.shipped_files(), None)
    subprocess.run([driver, "--check", "-j", "2", GRAPH_FILE], cwd=tmp_path, check=True)

    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2})
    values = {"chain": "edge", "ether": "", "ip": "", "port": 7640, "dpdk": ports, "queues": 2}
    assert Settings.of(values | {"cores": [4, 6]}).options(3)[1] == "--lcores=0@(4),1@(6),2@(4)"
    options = Settings.of(values).options(None)
    assert (options[:2], options[-5:]) == (["--dpdk", "--lcores=0@(0,1,2),1@(0,1,2)"], [*ports, "--"])


def test_libraries_are_shipped_and_each_is_read_once(chain, flowkeel, tmp_path):
    files = {
        "a__f": 'require(library step.click, library "../shared.click")\n' + FUNCTION % "Step -> Shared",
        "a__step": "require(library ../shared.click)\nelementclass Step { input -> Null -> output }",
        "b__f": 'require(library step.click, library "../shared.click")\n' + FUNCTION % "Step -> Shared",
        "b__step": "require(library step.click)\nelementclass Step { input -> Counter -> output }",
        "shared": "define($once 1)\nelementclass Shared { input -> Null -> output }",
    }
    source = chain("", "{name: a, click: a/f.click}", "{name: b, click: b/f.click}", **files)
    assert sorted(source.bundle.libraries) == ["a/step.click", "b/step.click", "shared.click"]
    assert source.bundle.shipped_path("a/f.click") != source.bundle.shipped_path("b/f.click")
    assert check_on_its_hosts(source) == []

    (tmp_path / "b/step.click").write_text("\nelementclass Step { input -> Countr -> output }")
    assert f"{tmp_path}/b/step.click:2: " in flowkeel("validate", source.path).stderr
    (tmp_path / "b/step.click").unlink()
    assert f"{tmp_path}/b/f.click:1: " in flowkeel("validate", source.path).stderr


def test_a_functions_file_cannot_be_a_library_too(chain):
    with pytest.raises(InputError, match=r"f\.click is also required as a library"):
        chain(
            "",
            "{name: a, click: g.click}",
            "{name: b, click: f.click}",
            f=FUNCTION % "Null",
            g="require(library f.click)" + FUNCTION % "Null",
        )


def test_each_host_gets_its_own_class_names_and_packages(chain, tmp_path):
    for host in ("plain", "fast"):
        (tmp_path / host).mkdir()
        (tmp_path / host / "mine.uo").write_text(host)
    function = "{name: a, click: f.click, packages: plain/mine.uo, packages_for: {fastclick: fast/mine.uo}}"
    files = {"f": "require(library l.click)" + FUNCTION % "IPRewriter(pass 0)", "l": "IPRewriterPatterns()"}
    source = chain("", function, **files)
    for host, package, prefix in [
        ("bundled", b"plain", 0),
        ("click", b"plain", 2),
        ("fastclick", b"fast", 2),
    ]:
        shipped = source.bundle.shipped_files(host)
        assert [content for path, content in shipped.items() if path.endswith(".uo")] == [package]
        assert b"".join(shipped.values()).count(b"FlowkeelIPRewriter") == prefix
        assert graph(source, host).count("require(package mine)") == 1


def test_without_the_chains_host_validate_says_what_it_left_out(chain, flowkeel, tmp_path):
    source = chain("host: click", "{name: a, click: f.click}", f=FUNCTION % "OnlyUpstream")
    (warning,) = json.loads(flowkeel("validate", source.path, "--json").stdout)["warnings"]
    assert "not checked on click" in warning
    (tmp_path / "edge.rules").write_text("permit\n")
    assert "edge.rules:1: " in flowkeel("validate", source.path).stderr
    assert "give its --click PREFIX" in flowkeel("lab", "up", chain("host: click").path).stderr


def test_an_upstream_host_checks_its_own_elements_and_its_errors_are_traced(package, chain, tmp_path):
    def check(element):
        return check_on_its_hosts(
            chain("", "{name: a, click: f.click}", f="\n" + FUNCTION % element), package[:1]
        )

    assert check("RandomSample(0.5)") == []
    with pytest.raises(InputError) as caught:
        check("RandomSample(0.5, BOGUS 1)")
    assert [(problem.file, problem.line) for problem in caught.value.problems] == [(f"{tmp_path}/f.click", 2)]

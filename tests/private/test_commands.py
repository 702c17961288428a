"""Key files, label files and `flowkeel private rules`."""

import json
import re

import pytest

from ..elements.wire import CLIENT, SERVER, ether, udp, write_capture

RULES = 'set partners 198.19.7.0/24\naccept outbound tcp to @partners port 8443 name "payroll"\nreject udp\n'


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "rules").write_text(RULES)
    station = "02:00:00:00:00:01"
    write_capture(tmp_path / "in.pcap", [(0, ether(station, station, udp(CLIENT, SERVER)))])


def secrets_of(key):
    return re.findall(r"[0-9a-f]{64}", key.read_text())


def test_a_key_is_its_owners_alone_and_is_never_overwritten(flowkeel, tmp_path):
    made = flowkeel("private", "keygen", "-o", "new key")
    key = tmp_path / "new key"
    text = key.read_text()
    assert (made.returncode, key.stat().st_mode & 0o777) == (0, 0o600)
    assert not any(secret in made.stdout + made.stderr for secret in secrets_of(key))
    again = flowkeel("private", "keygen", "-o", "new key")
    assert (again.returncode, key.read_text()) == (2, text)
    assert "never overwritten" in again.stderr


DAMAGE = {
    "missing": (lambda key: key.unlink(), "No such file"),
    "empty": (lambda key: key.write_text(""), "not a Flowkeel key file"),
    "binary": (lambda key: key.write_bytes(bytes(range(256))), "not a Flowkeel key file"),
    "cut short": (lambda key: key.write_text(key.read_text()[:130]), "damaged"),
    "a line lost": (lambda key: key.write_text(key.read_text().replace("seal 1\n", "")), "damaged"),
    "a digit changed": (
        lambda key: key.write_text(re.sub(r"(?<=master 1 ).", lambda m: "01"[m[0] == "0"], key.read_text())),
        "damaged",
    ),
    "readable by others": (lambda key: key.chmod(0o644), "make it 0600"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_key_file_is_named_and_changes_nothing(flowkeel, key, tmp_path, damage):
    secrets, (spoil, cause) = secrets_of(key), DAMAGE[damage]
    spoil(key)
    (tmp_path / "out").write_text("as it was")
    for verb, *rest in (["rules", "-o", "out"], ["encrypt", "in.pcap", "out"]):
        result = flowkeel("private", verb, "--key", "key", "--rules", "rules", *rest)
        assert result.returncode == 2
        assert re.search(rf"\bkey\b.*{cause}", result.stderr), result.stderr
        assert not any(secret[8:24] in result.stderr for secret in secrets)
    assert (tmp_path / "out").read_text() == "as it was"


def test_untidy_keys_and_rules_give_the_same_policy(flowkeel, key, tmp_path):
    command = ("private", "rules", "--key", key, "--rules", "rules")
    clean = flowkeel(*command)
    assert clean.returncode == 0
    for path in (key, tmp_path / "rules"):
        path.write_bytes(
            f"\ufeff# café\n\n{path.read_text()}".replace(" ", " \t").replace("\n", "\r\n").encode()
        )
    assert flowkeel(*command).stdout == clean.stdout


@pytest.mark.parametrize("kind", ["flowkeel", "nftables"])
def test_the_policy_holds_nothing_of_the_rules_but_their_shape(flowkeel, key, kind):
    result = flowkeel("private", "rules", "--key", key, "--rules", "rules", "--format", kind)
    assert result.returncode == 0
    assert re.search(r"fd[0-7][0-9a-f]:[0-9a-f]*::/32", result.stdout)
    assert not any(word in result.stdout for word in ("198.19", "partners", "payroll", *secrets_of(key)))


def test_a_rule_that_ciphertext_cannot_honour_is_refused_with_its_line(flowkeel, key, tmp_path):
    (tmp_path / "rules").write_text("accept tcp\ndrop ttl 1\ndrop length 100\n")
    for options, fault in (([], "rules:2: .*TTL is hidden"), (["--reveal", "ttl"], "rules:3: .*length")):
        result = flowkeel("private", "rules", "--key", key, "--rules", "rules", *options)
        assert result.returncode == 2
        assert re.search(fault, result.stderr), result.stderr


def test_too_many_overlapping_port_ranges_are_refused(flowkeel, key, tmp_path):
    (tmp_path / "rules").write_text("".join(f"accept tcp to any port {n}-{n + 3000}\n" for n in range(3000)))
    result = flowkeel("private", "rules", "--key", key, "--rules", "rules")
    assert result.returncode == 2
    assert result.stderr.startswith("flowkeel: the encrypted rules would have more than 4000000 labels")


@pytest.mark.parametrize("target", ["key", "rules", "in.pcap"])
def test_no_input_is_written_over(flowkeel, key, tmp_path, target):
    before = (tmp_path / target).read_bytes()
    result = flowkeel("private", "encrypt", "--key", key, "--rules", "rules", "in.pcap", target)
    assert (result.returncode, (tmp_path / target).read_bytes()) == (2, before)


def test_a_capture_opens_until_its_key_is_retired(flowkeel, key):
    def run(verb, *files):
        result = flowkeel("private", verb, "--key", key, "--rules", "rules", *files, "--json")
        return json.loads(result.stdout)["dropped"]

    assert run("encrypt", "in.pcap", "sealed.pcap") == {}
    assert flowkeel("private", "rotate", "use", "--key", key).returncode == 1
    for step, dropped in (("add", {}), ("use", {}), ("retire", {"unknown_key": 1})):
        assert flowkeel("private", "rotate", step, "--key", key).returncode == 0
        assert run("decrypt", "sealed.pcap", "back.pcap") == dropped
    assert key.stat().st_mode & 0o777 == 0o600


def test_a_label_file_stages_an_update_and_then_retires_it(flowkeel, key, tmp_path):
    def step(*options):
        result = flowkeel(
            "private", "rules", "--key", key, "--rules", "rules", "--labels", "labels", "--json", *options
        )
        report = json.loads(result.stdout)
        return report["version"], report["staged"]

    assert step() == step() == (1, False)
    (tmp_path / "rules").write_text(RULES.replace("8443", "443"))
    assert (step(), step(), step("--retire")) == ((2, True), (2, True), (2, False))
    assert (tmp_path / "labels").stat().st_mode & 0o777 == 0o600


def test_no_handler_shows_a_key(host, key):
    element = "{ input -> enc :: PrefixMatchEncrypt(KEY key, RULES rules) -> output }"
    graph = f"FromDump(in.pcap, STOP true, FORCE_IP true) -> it :: {element} -> Discard"
    listed = host.run(graph, "-h", "it/enc.handlers").stdout
    readable = re.findall(r"^(\w+)\tr", listed, re.MULTILINE)
    assert {"config", "key_id"} <= {*readable}
    shown = host.run(
        graph, "-h", "flatconfig", *(word for name in readable for word in ("-h", f"it/enc.{name}"))
    )
    assert "it/enc.count:\n1" in shown.stdout
    assert not any(secret[:16] in shown.stdout + shown.stderr for secret in secrets_of(key))

"""The three ways in which a detector gets its rules, and what each party can then see."""

import json
import re
from dataclasses import replace

import pytest

from flowkeel.ids.documents import Document

from ..elements.wire import read_capture
from .conversations import CLIENT, Conversation, write_conversations

RULES = r"""
alert tcp any any -> any any (msg:"one"; content:"attack at dawn"; sid:1;)
alert tcp any any -> any any (msg:"two"; content:"left"; nocase; content:"right"; within:8; sid:2;)
alert tcp any any -> any any (msg:"three"; content:"zq-token"; pcre:"/^=\d+x/R"; sid:3;)
"""
TEXTS = [b"we attack at dawn", b"LEFT, right", b"zq-token=12x", b"attack at dusk, zq-toke=12x, right, left"]
GRAPH = """
match :: KeywordMatch(site.key, site/gateway.ids, CAPTURE true, EVE eve.json);
FromDump(in.pcap, STOP true, FORCE_IP true) -> match -> Discard;  Idle -> [1]match[1] -> Discard;
match[2] -> ToDump(channel.pcap, ENCAP IP, SNAPLEN 0) -> detect :: KeywordDetect({}) -> Discard;
Idle -> [1]detect[1] -> [2]match;
"""


@pytest.fixture
def ids(flowkeel, tmp_path):
    """Runs a command of `flowkeel ids`, and returns its complaint if it must be refused."""

    def run(line, *, refused=False):
        result = flowkeel("ids", *line.split())
        assert result.returncode == 2 * refused, result.stderr
        return result.stderr

    (tmp_path / "a.rules").write_text(RULES)
    assert flowkeel("private", "keygen", "-o", "site.key").returncode == 0
    run("keygen -o generator")
    return run


def inspect(host, detector, texts=TEXTS):
    """The sids of the alerts, and the detector's status."""
    talks = (
        replace(Conversation(((CLIENT, text),)), client=("10.0.0.1", 5000 + n))
        for n, text in enumerate(texts)
    )
    write_conversations(host.folder / "in.pcap", talks)
    (host.folder / "eve.json").unlink(missing_ok=True)
    result = host.run(GRAPH.format(detector), "-h", "detect.status")
    assert result.returncode == 0, result.stderr
    alerts = map(json.loads, (host.folder / "eve.json").read_text().splitlines())
    return [alert["alert"]["signature_id"] for alert in alerts], json.loads(result.stdout)


def words_in(*paths):
    content = b"".join(path.read_bytes() for path in paths)
    return [
        word for word in (b"attack a", b"left", b"righ") if word in content or word.hex().encode() in content
    ]


def test_a_site_hides_its_own_rules_from_the_provider(ids, host, tmp_path):
    ids("encrypt a.rules --key site.key --probable-cause -o site")
    assert inspect(host, "site/detector.ids")[0] == [1, 2, 3]
    assert words_in(tmp_path / "site/detector.ids", tmp_path / "channel.pcap") == []
    assert b'"one"' not in (tmp_path / "site/detector.ids").read_bytes()


def test_a_generator_encrypts_rules_with_a_site_s_token_key(ids, host, tmp_path):
    ids("token-key --key site.key -o token.key")
    ids("sign a.rules --key generator --token-key token.key --probable-cause -o made")
    ids("accept made/offer.ids --key site.key --signer generator.pub --probable-cause -o site")
    assert inspect(host, "made/detector.ids, SIGNER generator.pub")[0] == [1, 2, 3]
    assert words_in(*tmp_path.glob("*/*.ids")) == []


def test_garbled_circuits_give_the_provider_keys_and_the_site_no_keyword(ids, host, tmp_path):
    ids("sign a.rules --key generator --probable-cause -o made")
    accept = "accept made/offer.ids --key site.key --signer generator.pub -o site"
    assert "needs --probable-cause" in ids(accept, refused=True)
    ids(f"{accept} --probable-cause")
    ids("evaluate made/secret.ids site/circuits.ids -o provider")
    assert inspect(host, "provider/detector.ids")[0] == [1, 2, 3]
    assert words_in(tmp_path / "made/offer.ids", *tmp_path.glob("site/*")) == []

    # A provider that feeds its circuits other keywords gets no key for them.
    secret = tmp_path / "made/secret.ids"
    honest = Document.read(secret, "secret")
    assert b"left" in honest.payload
    secret.write_bytes(replace(honest, payload=honest.payload.replace(b"left", b"lift")).encode())
    ids("evaluate made/secret.ids site/circuits.ids -o provider")
    assert inspect(host, "provider/detector.ids", [b"lift, right", TEXTS[0]])[0] == [1]


def test_only_a_flow_with_a_trigger_yields_a_key(ids, host, tmp_path):
    ids("encrypt a.rules --key site.key --probable-cause -o site")
    sids, status = inspect(host, "site/detector.ids", [TEXTS[0], TEXTS[1], TEXTS[3]])
    assert (sids, status["opened"]) == ([1, 2], 0)
    assert not any(re.search(b"dawn|dusk", packet) for packet in read_capture(tmp_path / "channel.pcap"))
    sids, status = inspect(host, "site/detector.ids", [b"zq-token=no", TEXTS[3]])
    assert (sids, status["opened"]) == ([], 1)

    assert "1 of 3 rules need probable cause" in ids("encrypt a.rules --key site.key -o site")
    sids, status = inspect(host, "site/detector.ids")
    assert (sids, status["opened"]) == ([1, 2], 0)


def test_unsigned_and_altered_rules_are_refused(ids, host, tmp_path):
    ids("keygen -o impostor")
    ids("token-key --key site.key -o token.key")
    for signer in ("generator", "impostor"):
        ids(f"sign a.rules --key {signer} --token-key token.key -o {signer}-made")
    for kind in ("offer", "detector"):
        signed = (tmp_path / f"generator-made/{kind}.ids").read_bytes()
        document = Document.decode(signed, kind, kind)
        altered = replace(document, body=document.body | {"id": "00" * 16}).encode()
        signature = signed.partition(b"\n")[0].split()[-1]
        for content, cause in (
            (document.encode(), "not signed"),
            (signed.replace(b'"window":32768', b'"window":32769'), "altered"),
            (altered.replace(b"unsigned", signature, 1), "the signature is wrong"),
            ((tmp_path / f"impostor-made/{kind}.ids").read_bytes(), "the signature is wrong"),
        ):
            (tmp_path / "bad.ids").write_bytes(content)
            if kind == "offer":
                assert cause in ids(
                    "accept bad.ids --key site.key --signer generator.pub -o site", refused=True
                )
            else:
                assert cause in host.refusal("KeywordDetect(bad.ids, SIGNER generator.pub)")
    assert not (tmp_path / "site").exists()


def test_files_that_do_not_belong_together_are_refused(ids, flowkeel, host, tmp_path):
    flowkeel("private", "keygen", "-o", "other.key")
    ids("encrypt a.rules --key other.key -o other")
    assert "another key" in host.refusal("KeywordMatch(site.key, other/gateway.ids)", 3)
    for name in ("first", "second"):
        ids(f"sign a.rules --key generator -o {name}")
    ids("accept first/offer.ids --key site.key --signer generator.pub -o site")
    assert "not hold the circuits for these rules" in ids(
        "evaluate second/secret.ids site/circuits.ids -o provider", refused=True
    )
    circuits = tmp_path / "site/circuits.ids"
    circuits.write_bytes(circuits.read_bytes()[:-1])
    assert "circuits.ids" in ids("evaluate first/secret.ids site/circuits.ids -o provider", refused=True)
    assert "never overwritten" in ids("keygen -o generator", refused=True)

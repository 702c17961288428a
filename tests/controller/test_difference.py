import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.difference import MAX_LINES, describe
from flowkeel.chain.loader import load_chain


def diff_of_rules(root, old, new):
    chain = load_chain(root / "conf/edge.yaml").bundle.chain
    return describe(Bundle(chain, {"edge.rules": old}), Bundle(chain, {"edge.rules": new}), "old", "new")


texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n"]), max_size=30).map(b"".join)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(head=texts, old=texts, new=texts, tail=texts)
def test_patch_can_apply_it(root, tmp_path_factory, head, old, new, tail):
    file = tmp_path_factory.mktemp("patch") / "edge.rules"
    file.write_bytes(head + old + tail)
    diff = diff_of_rules(root, head + old + tail, head + new + tail)
    assert "offset" not in subprocess.check_output(["patch", file], input=diff, text=True)
    assert file.read_bytes() == head + new + tail


def test_one_line_shows_in_a_huge_file_and_a_rewrite_is_summed_up(root):
    lines = [b"%d\n" % number for number in range(100 * MAX_LINES)]
    whole = b"".join(lines)
    assert "@@ -4,6 +4,7 @@\n 3\n 4\n 5\n+x\n 6\n" in diff_of_rules(
        root, whole, whole.replace(b"5\n", b"5\nx\n", 1)
    )
    assert "Too large to show" in diff_of_rules(root, whole, b"".join(reversed(lines)))
    assert "Binary" in diff_of_rules(root, b"\0", b"\0\0")
    assert "line ends" in diff_of_rules(root, b"a\n", b"a\r\n")

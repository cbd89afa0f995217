"""The manifest's rules, at work."""

import contextlib
import os
import socket

import pytest

import minibox
from conformance.transactions.rig import ROLLED_BACK, lay_out, snapshot

FILES = {"etc/passwd": "p", "secret": "s", "src/a.c": "a"}
NO_PASSWD = 'blacklist = "tree/etc/passwd"'
ONLY_OUT = 'whitelist = ["tree/*.o", "tree/out"]\non = "write"'
NOT_BOTH = 'any = [{ blacklist = "tree/secret", on = "read" }, { blacklist = "**/*.o" }]'
NEITHER = NOT_BOTH.replace("any", "all")


@pytest.mark.parametrize(
    ("rule", "errands", "deeds"),
    [
        (NO_PASSWD, "read secret; write etc/other o", None),
        (NO_PASSWD, "read etc/passwd", "read etc/passwd"),
        (NO_PASSWD, "append etc/passwd x; exit 1", "wrote etc/passwd"),
        (NO_PASSWD, "chmod etc/passwd 666", "wrote etc/passwd"),
        (NO_PASSWD, "remove etc/passwd", "wrote etc/passwd"),
        (NO_PASSWD, "symlink etc/passwd p; read p", "read etc/passwd"),
        (NO_PASSWD, "link etc/passwd p; append p x", "wrote etc/passwd"),
        (NO_PASSWD, "rename etc e; rename e etc", "wrote etc/passwd"),
        (f'{NO_PASSWD}\non = "read"', "rename etc e; read e/passwd", "read etc/passwd"),
        ('blacklist = "tree/x/a.c"', "rename src x", "wrote x/a.c"),
        (ONLY_OUT, "read src/a.c; write a.o o; mkdir out; write out/a a", None),
        (ONLY_OUT, "write src/a.o o; remove src/a.o", "wrote src/a.o"),
        (NOT_BOTH, "read secret; write b b", None),
        (NOT_BOTH, "write a.o o", None),
        (NOT_BOTH, "read secret; write src/a.o o", "read secret and wrote src/a.o"),
        (NEITHER, "write a.o o", "wrote a.o"),
    ],
)
def test_a_violation_rolls_everything_back(plot, rule, errands, deeds):
    lay_out(plot.tree, FILES)
    before = snapshot(plot.tree, exact=True)
    done = plot.run(errands, manifest=plot.manifest(f"[[rules]]\n{rule}"))
    lines = [line.replace(f"{plot.tree}/", "") for line in done.messages]
    if deeds is None:
        assert (done.status, lines, snapshot(plot.tree, exact=True) != before) == (0, [], True)
    else:
        assert lines == [f"the program broke rule 1 of the manifest: it {deeds}", ROLLED_BACK]
        assert (done.status, snapshot(plot.tree, exact=True)) == (123, before)


def test_a_denied_call_fails_and_the_program_and_the_policy_go_on(plot):
    class NoLinks(minibox.Policy):
        watches = ("symlink",)

        def check(self, call):
            return minibox.Verdict.DENY

    lay_out(plot.tree, FILES)
    rules = plot.manifest('[[rules]]\ndeny = ["unlink", "rename"]')
    done = plot.run("rename secret s; symlink a b; mkdir d", manifest=rules, policy=NoLinks())
    assert (done.status, done.stdout) == (0, b"rename secret: EACCES\nsymlink a: EACCES\n")
    assert sorted(os.listdir()) == ["d", "etc", "secret", "src"]


def test_a_whitelist_need_not_name_the_program_s_libraries(plot):
    lay_out(plot.tree, FILES)
    rules = plot.manifest('[[rules]]\nwhitelist = "tree/src"')
    options = plot.options | {"manifest": rules, "capture_output": True}
    assert minibox.run(["/bin/cat", "src/a.c"], **options).status == 0
    assert minibox.run(["/bin/cat", "secret"], **options).status == 123


@pytest.mark.parametrize(
    "rule",
    [
        'blacklist = "tree/secret"',
        'any = [{ blacklist = "tree/secret" }, { blacklist = "127.*", on = "network" }]',
    ],
)
def test_rules_are_checked_before_anything_is_sent(plot_on, backend, rule):
    plot = plot_on(backend)
    lay_out(plot.tree, FILES)
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        port, heard = peer.getsockname()[1], []
        first = f"send {port} before; " if rule.startswith("blacklist") else ""
        done = plot.run(
            f"{first}read secret; send {port} after",
            manifest=plot.manifest(f"[[rules]]\n{rule}"),
            connect=f"127.0.0.1:{port}",
        )
        with contextlib.suppress(BlockingIOError):
            for _ in range(2):
                heard.append(peer.recv(16, socket.MSG_DONTWAIT))
    assert (done.status, heard, done.messages[1:]) == (
        123,
        [b"before"] * bool(first),
        (ROLLED_BACK,),
    )

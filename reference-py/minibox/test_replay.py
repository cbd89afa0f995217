"""A saved trace is played to a policy, with no program."""

import json

import pytest

import minibox
from minibox import Call, Verdict

POLICY = """\
import minibox
class Picky(minibox.Policy):
    watches = {"unlink", "mkdir", "rmdir"}
    def check(self, call):
        return {"unlink": minibox.Verdict.DENY, "mkdir": minibox.Verdict.KILL}[call.name]
"""


class Recorder(minibox.Policy):
    def __init__(self):
        self.calls = []

    def check(self, call):
        self.calls.append(call)
        return Verdict.ALLOW


def test_a_policy_sees_in_a_replay_what_it_saw_in_the_run(backend, tmp_path):
    odd = tmp_path / "caf\udce9\n"
    odd.write_text("text")
    live, later, trace = Recorder(), Recorder(), tmp_path / "trace"
    command = ["/bin/busybox", "cp", odd, tmp_path / "copy"]
    options = {"backend": backend, "write": tmp_path, "capture_output": True}
    minibox.run(command, policy=live, trace=trace, **options)
    decisions = minibox.replay(trace, policy=later)
    assert later.calls == live.calls == [decision.call for decision in decisions]
    assert Call("write", path=f"{tmp_path}/copy", size=4) in later.calls


@pytest.mark.parametrize(
    ("names", "status", "output", "errors"),
    [
        ("open read", 0, "", ""),
        ("open unlink read", 1, "line 2: deny unlink /a\n", ""),
        ("unlink mkdir unlink", 123, "line 1: deny unlink /a\nline 2: kill mkdir /a\n", "stopped"),
        ("rmdir", 123, "line 1: kill rmdir /a\n", "p.py, line 5: KeyError"),
    ],
)
def test_the_command(command, tmp_path, names, status, output, errors):
    lines = [json.dumps({"name": name, "path": "/a"}) for name in names.split()]
    (tmp_path / "trace").write_text("\r\n".join(lines) + "\r\n\r\n", encoding="utf-8-sig")
    (tmp_path / "p.py").write_text(POLICY)
    done = command("replay", "trace", "--policy", "p.py")
    assert (done.returncode, done.stdout.decode()) == (status, output)
    assert errors in done.stderr.decode()
    assert bool(done.stderr) == bool(errors)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"name": "open", "pa', "it is not a JSON object"),
        (b"[" * 100_000, "it is not a JSON object"),
        (b"\xff\xfe", "it is not a JSON object"),
        (b'{"name": "open", "version": 2}', "it has version 2, and this MiniBox reads 1"),
        (b'{"name": "openat"}', "'openat' is not an OS call"),
        (b'{"name": "open", "pth": "/a"}', "a call has no field 'pth'"),
        (b'{"name": "read", "size": "3"}', "'size' cannot be \"3\""),
        (b"{}", "'name' cannot be null"),
        (b"x" * 300_000, "it is longer than the limit of 256 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_trace(tmp_path, line, problem):
    (tmp_path / "trace").write_bytes(b'{"name": "clock"}\n' + line)
    with pytest.raises(minibox.MiniBoxError) as caught:
        minibox.replay(tmp_path / "trace", policy=Recorder())
    assert f"trace, line 2: {problem}" in str(caught.value)

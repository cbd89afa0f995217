"""Policies: what they see, what they can do, and how their mistakes are reported."""

import json
import os
import textwrap
import threading

import pytest

import minibox
from minibox import Call, Verdict

BUSYBOX = "/bin/busybox"


class Recorder(minibox.Policy):
    def __init__(self, decide=lambda call: Verdict.ALLOW):
        self.calls, self.decide = [], decide

    def check(self, call):
        self.calls.append(call)
        return self.decide(call)


@pytest.fixture
def box(tmp_path, monkeypatch, backend):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("some notes\n")

    def run(*arguments, **options):
        return minibox.run([BUSYBOX, *arguments], backend=backend, capture_output=True, **options)

    return run


def test_it_sees_resolved_paths_on_handles_too(box, tmp_path):
    (tmp_path / "link").symlink_to("notes")
    policy = Recorder()
    assert box("dd", "if=./link", "of=copy", "status=none", write=".", policy=policy).status == 0
    opened = next(call for call in policy.calls if call.path == f"{tmp_path}/copy")
    assert (opened.name, opened.flags & os.O_CREAT, opened.size) == ("open", os.O_CREAT, None)
    assert opened.mode & 0o600 == 0o600
    assert Call("write", path=f"{tmp_path}/copy", size=11) in policy.calls
    assert {call.path for call in policy.calls if call.name == "read"} == {f"{tmp_path}/notes"}


def test_it_sees_both_names_of_a_rename(box, tmp_path):
    policy = Recorder()
    box("mv", "notes", "moved", write=".", policy=policy)
    names = [(call.path, call.new_path) for call in policy.calls if call.name == "rename"]
    assert names == [(f"{tmp_path}/notes", f"{tmp_path}/moved")]


def test_deny_is_eacces(box, tmp_path):
    policy = Recorder(lambda call: Verdict.DENY if call.name == "unlink" else Verdict.ALLOW)
    result = box("rm", "notes", write=".", policy=policy)
    assert (result.status, result.messages) == (1, ("the policy denied: unlink notes",))
    assert b"Permission denied" in result.stderr
    assert (tmp_path / "notes").exists()


def test_kill_stops_the_program_before_the_call(box, tmp_path):
    policy = Recorder(lambda call: Verdict.KILL if call.name == "unlink" else Verdict.ALLOW)
    result = box("rm", "notes", write=".", policy=policy, trace="trace")
    assert result.status == 123
    assert result.messages == (f"the policy stopped the program at unlink {tmp_path}/notes",)
    assert (tmp_path / "notes").exists()
    last = json.loads((tmp_path / "trace").read_text().splitlines()[-1])
    assert (last["name"], last["result"], last["refused"]) == ("unlink", None, "policy")


def test_allow_does_not_widen_the_grants(box, tmp_path):
    policy = Recorder()
    result = box("cat", "notes", policy=policy)
    assert (result.status, result.stdout) == (1, b"")
    assert f"{tmp_path}/notes" in [call.path for call in policy.calls]


def test_a_policy_that_hangs_does_not_outlast_the_timeout(box):
    release = threading.Event()
    policy = Recorder(lambda call: release.wait() and Verdict.ALLOW)
    assert box("echo", policy=policy, timeout=0.2).status == 124
    release.set()


def test_it_is_asked_only_about_the_calls_that_it_watches(box, tmp_path):
    policy = Recorder(lambda call: Verdict.DENY)
    policy.watches = {"unlink", "mkdir"}
    assert box("cat", "notes", read=".", policy=policy).stdout == b"some notes\n"
    assert box("rm", "notes", write=".", policy=policy).status == 1
    assert policy.calls == [Call("unlink", path=f"{tmp_path}/notes")]


def test_one_that_hangs_stops_the_run_and_shows_its_line(box):
    release = threading.Event()
    policy = Recorder(lambda call: release.wait() and Verdict.ALLOW)
    policy.patience = 1
    result = box("echo", "hi", policy=policy)
    release.set()
    assert (result.status, result.stdout) == (123, b"")
    assert result.messages[0].startswith(
        f"the policy did not answer within 1 s, at write: {__file__}"
    )
    assert "release.wait()" in result.messages[0]


def write_policy(folder, body):
    (folder / "p.py").write_text("import minibox\n" + textwrap.dedent(body))
    return "p.py"


def test_one_that_raises_stops_the_run_and_shows_its_line(box, tmp_path):
    body = """\
    class Sloppy(minibox.Policy):
        def check(self, call):
            return call.address.startswith("10.")
    """
    result = box("echo", "hi", policy=write_policy(tmp_path, body))
    assert (result.status, result.stdout) == (123, b"")
    assert result.messages == (
        "the policy failed: p.py, line 4: AttributeError: 'NoneType' object has no attribute "
        """'startswith' in `return call.address.startswith("10.")`""",
    )


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        ("re.match('(a*)*b', 'a' * 99)", "the policy did not answer within 0.1 s, at write"),
        ("os._exit(0)", "the policy failed at write: its process exited with status 0"),
    ],
)
def test_a_file_cannot_take_the_launcher_with_it(tmp_path, deed, message):
    body = f"""\
    import os, re
    class Wild(minibox.Policy):
        patience = {0.1 if "match" in deed else None}
        def check(self, call):
            {deed}
    """
    policy = tmp_path / write_policy(tmp_path, body)
    result = minibox.run([BUSYBOX, "echo"], policy=policy, capture_output=True)
    assert (result.status, result.stdout) == (123, b"")
    assert result.messages[0].startswith(message)


def test_what_a_file_has_logged_is_flushed_at_the_end(box, tmp_path):
    body = """\
    class Log(minibox.Policy):
        watches = "write"
        def __init__(self):
            self.log = open("log", "w")
        def check(self, call):
            print(call.size, file=self.log)
            return minibox.Verdict.ALLOW
    """
    assert box("echo", "hi", policy=write_policy(tmp_path, body)).status == 0
    assert (tmp_path / "log").read_text() == "3\n"


@pytest.mark.parametrize("answer", [None, True, "allow"])
def test_an_answer_that_is_no_verdict_stops_the_run(box, answer):
    result = box("echo", "hi", policy=Recorder(lambda call: answer))
    assert (result.status, result.stdout) == (123, b"")
    assert f"returned {answer!r}, not a minibox.Verdict" in result.messages[0]


def test_the_program_cannot_rewrite_its_policy(box, tmp_path):
    body = """\
    class Base(minibox.Policy):
        def check(self, call):
            return minibox.Verdict.KILL
    class Lenient(Base):
        def check(self, call):
            return minibox.Verdict.ALLOW
    """
    path = write_policy(tmp_path, body)
    before = (tmp_path / path).read_text()
    assert box("cp", "notes", path, write=".", policy=path).status == 1
    assert (tmp_path / path).read_text() == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "must define one subclass of minibox.Policy; it has none"),
        ("class A(minibox.Policy): pass\nclass B(minibox.Policy): pass", "it has A, B"),
        ("class A(minibox.Policy): pass", "A must define check(self, call)"),
        ("class A(minibox.Policy): check, watches = print, ['openat']", "'openat' is not an OS"),
        ("class A(minibox.Policy): check, watches = print, 3", "must hold the names of OS calls"),
        ("class A(minibox.Policy): check, patience = print, 0", "must be a number of seconds"),
        ("import os; os.abort()", "its process was ended by a signal: Aborted"),
        ("def broken(:\n", "p.py, line 2: SyntaxError"),
        ("import no_such_module", "p.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(0)", "p.py, line 2: SystemExit"),
    ],
)
def test_a_file_that_holds_no_usable_policy(tmp_path, body, message):
    with pytest.raises(minibox.MiniBoxError) as caught:
        minibox.run([BUSYBOX, "true"], policy=tmp_path / write_policy(tmp_path, body))
    assert message in str(caught.value)
    assert caught.value.status == 125

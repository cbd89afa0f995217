"""`--attest`, `minibox root` and `minibox verify`, with a root that no TPM holds."""

import errno
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import minibox
from conformance.linux.test_lying_os import BUSYBOX, PRELUDE, liar
from minibox._abi.osrecords import Start
from minibox._folders import native_part
from minibox._image import _builder
from minibox._launch.root import root_secret

pytestmark = pytest.mark.slow

NONCE = "00c0ffee00"
ECHO = [BUSYBOX, "echo", "hello"]


class Attested:
    def __init__(self, command, **options):
        options = {"state": "state", "nonce": NONCE, "timeout": 120, "stdin": b""} | options
        self.result = minibox.run(command, attest="evidence", capture_output=True, **options)
        self.evidence = Path("evidence").read_bytes()
        self.root = minibox.root(backend=options["backend"], state="state")
        self.identity = self.result.identity

    def verify(self, evidence=None, **options):
        known = {"nonce": NONCE, "identity": self.identity, "root": self.root}
        return minibox.verify(evidence or self.evidence, **known | options)

    def broken_link(self, evidence=None, **options):
        with pytest.raises(minibox.VerificationError) as caught:
            self.verify(evidence, **options)
        return caught.value.link

    def edited(self, **fields):
        return json.dumps(json.loads(self.evidence) | fields).encode()


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def attested(backend):
    return lambda command, **options: Attested(command, backend=backend, **options)


def test_evidence_binds_the_run_and_says_what_it_is_worth(attested, backend):
    run = attested([BUSYBOX, "sh", "-c", "echo out; echo error >&2; exit 3"])
    assert (run.result.status, run.result.messages) == (3, ())
    claims = run.verify(status=3, stdout=b"out\n")
    assert (claims.backend, claims.debug, claims.dma_protection) == (backend, False, False)
    assert "a file that the host's user can read" in claims.held_by
    assert json.loads(run.evidence)["held_by"] == claims.held_by

    assert run.broken_link(status=0) == "status"
    assert run.broken_link(stdout=b"out\nerror\n") == "output"
    assert run.broken_link(command=ECHO) == "arguments"
    for nonce in ("00c0ffee01", "00c0ffee", NONCE + "00"):
        assert run.broken_link(nonce=nonce) == "nonce"
    assert run.broken_link(root=minibox.root(backend=backend, state="another")) == "µTPM quote"
    outcome = json.loads(run.evidence)["outcome"]
    assert run.broken_link(run.edited(outcome=outcome[:8] + "00" + outcome[10:])) == "outcome"
    assert run.broken_link(run.edited(dma_protection=True)) == "format"
    # The same secret, but a verifier who trusts the device must not accept a host's monitor.
    device = minibox.root(backend="qemu", state="state")
    assert run.broken_link(root=device) == "root"
    assert run.broken_link(run.edited(backend="qemu"), root=device) == "root"


@pytest.mark.parametrize("changed", ["nothing", "argument", "program", "library", "runtime"])
def test_a_change_to_what_runs_breaks_the_identity(compiled, monkeypatch, changed):
    def install(name, source, flags):
        Path(name).write_bytes(compiled(source, flags).read_bytes())
        Path(name).chmod(0o755)

    install("libanswer.so", "int answer(void) { return 0; }", "-shared -fPIC")
    install("program", "int main(void) { return 0; }", "")
    command, options = ["./program", "a"], {"env": {"LD_PRELOAD": "./libanswer.so"}}
    expected = minibox.measure(command, **options)
    if changed == "argument":
        command[1] = "b"
    elif changed == "program":
        install("program", "int main(void) { return getpid() < 0; }", "")
    elif changed == "library":
        install("libanswer.so", "int answer(void) { return 1; }", "-shared -fPIC")
    elif changed == "runtime":
        runtime = native_part("runtime.elf").read_bytes()
        Path("runtime").write_bytes(runtime.replace(b"#1 MiniBox", b"#2 MiniBox"))
        monkeypatch.setattr(_builder, "native_part", lambda _: Path("runtime"))
    run = Attested(command, backend="model", **options)
    if changed == "nothing":
        assert run.verify(identity=expected).status == 0
    else:
        assert run.broken_link(identity=expected) == "identity"


def test_a_debug_run_is_refused_unless_allowed(attested):
    run = attested(ECHO, debug=True)
    assert run.broken_link() == run.broken_link(run.edited(debug=False)) == "debug"
    assert run.verify(allow_debug=True).debug


def test_unpinned_arguments_can_be_checked(attested):
    run = attested(ECHO, env={"A": "1"}, unpinned_args=True)
    assert run.verify().unpinned_args
    assert run.verify(command=ECHO, env={"A": "1"}).status == 0
    assert run.broken_link(command=ECHO) == "arguments"
    assert run.broken_link(command=[*ECHO, "A=1"]) == "arguments"
    assert run.broken_link(command=[BUSYBOX, "echo hello"], env={"A": "1"}) == "arguments"


def test_every_way_to_standard_output_is_covered_and_no_other_file(attested, compiled):
    source = """
    #include <sys/sendfile.h>
    #include <sys/uio.h>
    int main(void) {
        static char large[300000];
        int ends[2], again = open("/dev/stdout", O_WRONLY), copy = dup(1);
        write(1, "a", 1), write(again, "b", 1), write(copy, large, sizeof(large));
        writev(1, (struct iovec[]){ { "c", 1 }, { "d", 1 } }, 2);
        sendfile(1, 0, NULL, 5);
        pipe(ends), write(ends[1], "e", 1), splice(ends[0], NULL, 1, NULL, 1, 0);
        close(1), close(again), close(copy);
        write(open("other", O_WRONLY | O_CREAT, 0600), "not output", 10);
        write(open("/dev/minibox/pcr7", O_WRONLY), "left open", 9);
        *(volatile char *)8 = 0;
    }"""
    run = attested([compiled(PRELUDE + source)], stdin=b"input", write="other")
    assert run.result.stdout == b"ab" + bytes(300000) + b"cdinpute"
    claims = run.verify(stdout=run.result.stdout, status=139)
    assert [int(pcr, 16) != 0 for pcr in claims.pcrs[3:]] == [False] * 4 + [True]


@pytest.mark.parametrize("lie", [-errno.EIO, 0])
def test_the_os_cannot_leave_a_line_out_unnoticed(compiled, lie):
    program = compiled('main() { write(1, "a", 1), write(1, "b", 1), write(1, "c", 1); return 0; }')

    def drop(reply):
        if reply.view("data") == b"b":
            reply.result = lie

    run = Attested([program], backend="model", os=liar(write=drop))
    claims = run.verify(status=0)
    assert (claims.stdout_size, claims.stdout_complete) == (2, False)
    assert run.broken_link(stdout=b"ac") == run.broken_link(stdout=b"abc") == "output"


def test_a_programs_own_quote_verifies_and_is_no_evidence(attested):
    script = f"echo {NONCE} >/dev/minibox/quote; read quote </dev/minibox/quote; echo $quote"
    run = attested([BUSYBOX, "sh", "-c", script])
    quote = run.result.stdout
    assert run.verify(quote, program_quote=True).status is None
    assert run.broken_link(quote, program_quote=True, nonce="01") == "nonce"
    assert run.broken_link(quote, program_quote=True, status=0) == "status"
    assert run.broken_link(quote) == "format"
    assert run.broken_link(run.edited(quote=quote.decode().strip())) == "outcome"


def test_a_run_that_is_cut_short_leaves_the_file_alone(backend):
    options = {"backend": backend, "nonce": NONCE, "timeout": 0.1}
    minibox.run([BUSYBOX, "true"], backend=backend, nonce=NONCE, attest="old")
    kept = Path("old").read_text()
    for path in ("old", "new"):
        result = minibox.run([BUSYBOX, "sleep", "100"], attest=path, **options)
        assert result.status == 124
        assert result.messages[-1].startswith(f"no evidence was written to {path}")
    assert (Path("old").read_text(), Path("new").exists()) == (kept, False)


def test_an_os_that_withholds_the_nonce_gets_no_success():
    def forget(reply):
        start = reply.view("start")
        start[:] = replace(Start.unpack(start), nonce_size=0).pack()

    options = {"attest": "evidence", "nonce": NONCE, "os": liar(start=forget)}
    assert minibox.run([BUSYBOX, "true"], **options).status == 122


def test_the_program_cannot_touch_the_file(attested):
    run = attested([BUSYBOX, "ln", "-sf", "elsewhere", "evidence"], write=".")
    assert run.verify().status == 1
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attest": "e"}, "--attest and --nonce go together"),
        ({"nonce": "00"}, "--attest and --nonce go together"),
        *(
            ({"attest": "e", "nonce": n}, "1 to 64 bytes in hex")
            for n in ("", "0", "zz", "00" * 65)
        ),
        ({"attest": "no/e", "nonce": "00"}, "--attest no/e: No such file"),
        ({"attest": "t", "trace": "t", "nonce": "00"}, "the run uses that file otherwise"),
        ({"attest": "e", "nonce": "00", "backend": "vmx"}, "Bochs emulates no TPM"),
    ],
)
def test_misuse_is_refused_before_the_run(options, message):
    with pytest.raises(minibox.MiniBoxError, match=message):
        minibox.run(ECHO, **options)
    assert not Path("e").exists()


def test_the_evidence_does_not_overwrite_the_output():
    with open("output", "wb") as output, pytest.raises(minibox.MiniBoxError, match="otherwise"):
        minibox.run(ECHO, attest="output", nonce=NONCE, stdout=output)


def test_the_commands(command, tmp_path):
    program = ("--unpinned-args", "--env", "A=1", *ECHO)
    run = command("run", "--attest", "evidence", "--nonce", NONCE, *program)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"hello\n", b"")
    (tmp_path / "output").write_bytes(run.stdout)
    (tmp_path / "root").write_bytes(command("root").stdout)
    identity = command("measure", *program).stdout.strip()
    verify = ("verify", "evidence", "--identity", identity, "--root", "root", "--nonce")
    passed = command(*verify, NONCE, "--stdout", "output", "--env", "A=1", "--", *ECHO)
    assert (passed.returncode, passed.stderr) == (0, b"")
    assert b"arguments: as given\nstatus: 0\nstdout: 6 bytes" in passed.stdout
    failed = command(*verify, "ff")
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert failed.stderr == b"minibox: not verified: nonce: the run was given another\n"


@pytest.mark.parametrize("backend", ["kvm"], indirect=True)
def test_the_broker_alone_attests_a_prepared_image(command, backend):
    identity = command("measure", "--save", "image", "--unpinned-args", *ECHO).stdout
    broker = [native_part("broker-kvm"), "--image", "image", "--memory", "64000000"]
    broker += ["--attest", "evidence", "--nonce", NONCE]
    Path("evidence").write_text("older and longer " * 1000)
    rootless = subprocess.run(broker, capture_output=True)
    assert (rootless.returncode, rootless.stdout) == (125, b"")
    assert b"has no root secret" in rootless.stderr

    secret = root_secret(Path("state"))
    run = subprocess.run([*broker, "--root-fd", "0"], input=secret, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    known = {"nonce": NONCE, "identity": identity.decode(), "root": minibox.root(state="state")}
    assert minibox.verify("evidence", **known, command=ECHO, stdout=b"hello\n").backend == backend


def test_the_qemu_device():
    run = Attested(ECHO, backend="qemu", memory="64M", unpinned_args=True)
    claims = run.verify(stdout=b"hello\n", command=ECHO)
    assert (claims.backend, claims.dma_protection) == ("qemu", True)
    assert "out of the guest's reach" in claims.held_by

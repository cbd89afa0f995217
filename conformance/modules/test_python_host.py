"""Calls, SuperCalls and endings, as a Python host sees them."""

import contextlib
import errno
import hashlib
import logging
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import minibox
from minibox import MiniBoxError, ModuleError
from minibox._abi.utpm import QuoteBody
from minibox._module import files

HERE = pytest.mark.on("model", "kvm")


def test_values_cross_and_state_lasts(probe, made):
    module = probe(
        read=lambda count: (b"r" * (count // 2), count // 2),
        convert=lambda n: (-n, b"ok", "é", True),
    )
    assert module.identity == files.read(bytes(made / "probe.module")).identity().hex()
    assert module.call("nothing") is None
    assert [module.call("add", amount) for amount in (5, -7, 1 << 62)] == [5, -2, (1 << 62) - 2]
    assert module.call("integers", -128, 20, -5, True) == (5, (1 << 64) - 2560, False)
    data = hashlib.shake_128().digest(100 << 10)
    mixed = bytes(byte ^ b"key!"[at % 4] for at, byte in enumerate(data))
    assert module.call("buffers", b"key!", data, "né") == ("né!", mixed, b"ttt")
    # What the module did not write holds nothing of the call before.
    assert module.call("buffers", b"key!", b"", "12345678") == ("12345678", b"", bytes(3))
    assert [module.call("copy", n) for n in (0, 5000)] == [(b"", 0), (b"r" * 2500, 2500)]
    assert module.call("relay", -3) == (3, b"ok", "é", True)
    assert module.call("churn", 300)


def test_a_host_function_that_raises_is_an_error_in_the_module(probe, caplog):
    caplog.set_level(logging.INFO, "minibox")
    answers = iter([None, None])
    module = probe(ping=lambda: next(answers))
    assert module.call("pings", 5) == 2
    assert module.call("copy", 9) == (b"", -1)
    assert module.call("relay", 2) == (2, bytes(2), "as-was", False)
    assert "the host function read has raised" in caplog.text


def test_sealing_quotes_and_randomness(probe):
    module, twin = probe(), probe()
    blob, status = module.call("seal", b"a secret")
    assert (status, b"secret" in blob, len(blob)) == (0, False, 8 + 108)
    assert twin.call("unseal", blob) == (b"a secret", 0)
    assert twin.call("unseal", blob[:-1] + bytes([blob[-1] ^ 1])) == (b"", -errno.EBADMSG)
    quote = QuoteBody.unpack(module.call("quote", b"n" * 64)[0])
    assert (quote.pcrs[:32].hex(), quote.data) == (module.identity, b"n" * 64)
    draws = [each.call("random") for each in (module, module, twin)]
    assert len({draw[start:][:16] for draw in draws for start in (0, 4984)}) == 6


@HERE
def test_a_verifier_checks_a_modules_quote(probe, where, tmp_path):
    module, quote, root = probe(), tmp_path / "quote", tmp_path / "root"
    quote.write_bytes(module.call("quote", b"n" * 64)[0])
    root.write_bytes(minibox.root(backend=where))
    expected = {"nonce": b"n" * 64, "root": root, "program_quote": True}
    assert minibox.verify(quote, identity=module.identity, **expected).backend == where
    with pytest.raises(minibox.VerificationError, match="identity"):
        minibox.verify(quote, identity="0" * 64, **expected)


@HERE
def test_a_blob_opens_for_no_other_module_or_platform(probe, load, tmp_path):
    sealed = {}
    functions = {"read_file": lambda name: b"", "write_file": sealed.__setitem__, "ask": input}
    with load("checker", functions) as checker, probe() as module:
        assert checker.call("enroll", "a", "b", "c", "d", "e")
        assert module.call("unseal", sealed["passwords"][:200]) == (b"", -errno.EACCES)
        blob, _ = module.call("seal", b"mine")
    assert probe(state=tmp_path / "a/b").call("unseal", blob) == (b"", -errno.EBADMSG)


def test_memory_is_limited_and_used_again(probe):
    module = probe(memory="8M")
    assert not module.call("allocate", 8 << 20, False)
    assert all(module.call("allocate", size << 20, False) for size in (5, 6, 1, 6))
    assert [module.call("allocate", 3 << 20, True) for _ in range(3)] == [True, True, False]


ENDINGS = {
    "null": "the module faulted: page fault at 0x40",
    "loop": "the module timed out after 0.1 s",
    "divide": "the module faulted: division error at 0x40",
    "trap": "the module faulted: invalid instruction at 0x40",
    "run data": "the module faulted: page fault outside its code",
    "recurse": "the module overflowed its stack of 256 KiB",
    "smash": "the module aborted",
    "free twice": "the module aborted",
    "system call": "the module made system call 39",
    "bad argument": "the module broke the declaration of read: count is outside",
    "bad result": "the module broke the declaration of misbehave: result is outside",
    "pester": "the module timed out after 0.1 s",
}


def assert_ends(probe, how):
    module = probe(timeout=0.1 if "timed out" in ENDINGS[how] else None)
    with pytest.raises(ModuleError, match=f"^misbehave: {ENDINGS[how]}"):
        module.call("misbehave", how)
    with pytest.raises(ModuleError, match=f"has ended, in misbehave: {ENDINGS[how]}"):
        module.call("nothing")


@HERE
@pytest.mark.parametrize("how", ENDINGS)
def test_a_module_that_goes_wrong_ends_with_its_cause(probe, how):
    assert_ends(probe, how)


@pytest.mark.on("qemu", "svm")
def test_a_guest_outlives_its_modules(probe):
    survivor = probe()
    for how in ("null", "loop", "system call"):
        assert_ends(probe, how)
    assert survivor.call("add", 1) == 1


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


@HERE
@pytest.mark.parametrize(
    ("number", "finish", "message", "reason"),
    [
        (4, False, b"", "called a host function that is not declared"),
        (2, False, words(5001), "of read: count is outside"),
        (2, False, b"\1", "of read: count is outside"),
        (2, False, words(1, 1), "broke the declaration of read$"),
        (0, True, words(5) + b"hello", "of forge: reply is outside"),
        (0, True, words(4) + b"hi", "of forge: reply is outside"),
        (0, True, words(3) + b"a\0b", "of forge: reply is outside"),
    ],
)
def test_the_host_does_not_trust_the_module(probe, number, finish, message, reason):
    calls = []
    with pytest.raises(ModuleError, match=reason):
        probe(read=calls.append).call("forge", number, finish, message)
    assert not calls


@HERE
def test_a_bad_call_is_refused_and_the_module_goes_on(probe):
    module = probe()
    module.call("add", 1)
    for call, reason in (
        (("ad", 1), "no entry point ad; there are: nothing, add, "),
        (("add",), r"add takes \(amount\), and got 0"),
        (("add", 1 << 63), "amount must be i64 in"),
        (("add", "1"), "amount must be i64"),
        (("add", 1.0), "amount must be i64"),
        (("integers", 0, 9, 0, True), r"b must be u16 in 10\.\.20"),
        (("integers", 0, 10, 0, 2), "e must be bool"),
        (("buffers", b"key", b"", ""), r"key must be bytes\[4\]"),
        (("buffers", b"key!", "text", ""), "data must be bytes"),
        (("buffers", b"key!", 3, ""), "data must be bytes"),
        (("buffers", b"key!", b"", "ééééé"), r"note must be text\[\.\.8\]"),
        (("buffers", b"key!", b"", "a\0"), "note must be text"),
        (("buffers", b"key!", b"", "\ud800"), "note must be text"),
    ):
        with pytest.raises(MiniBoxError, match=reason) as caught:
            module.call(*call)
        assert not isinstance(caught.value, ModuleError)
    assert module.call("add", 0) == 1


@HERE
def test_a_host_function_that_returns_too_much_has_failed(probe, caplog):
    module = probe(read=lambda count: (bytes(count + 1), 0), convert=lambda level: (0, b"ok"))
    assert module.call("copy", 9) == (b"", -1)
    assert module.call("relay", 0)[-1] is False
    assert "read has failed: data must be bytes[..count]" in caplog.text
    assert "convert must return (level, tag, name, result)" in caplog.text


@HERE
def test_a_host_function_may_call_another_module_and_not_its_own(probe):
    other, refusals = probe(), []

    def ping():
        other.call("add", 1)
        for attempt in (lambda: module.call("nothing"), module.close):
            with pytest.raises(MiniBoxError, match="the module that called it") as caught:
                attempt()
            refusals.append(caught)

    module = probe(ping=ping)
    assert (module.call("pings", 2), other.call("add", 0), len(refusals)) == (2, 2, 4)


@HERE
def test_an_interrupt_ends_the_module(probe):
    def ping():
        raise KeyboardInterrupt

    module = probe(ping=ping)
    with pytest.raises(KeyboardInterrupt):
        module.call("pings", 1)
    with pytest.raises(ModuleError, match="has ended, in pings: it was interrupted"):
        module.call("nothing")


@HERE
def test_threads_take_turns_and_each_can_be_preempted(probe):
    module, looping = probe(), probe(timeout=0.05)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(module.call, ["add"] * 40, [1] * 40)) == list(range(1, 41))
        assert "timed out" in str(pool.submit(looping.call, "misbehave", "loop").exception())


@HERE
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_neither_uses_nor_ends_the_module(probe):
    module = probe()
    if (child := os.fork()) == 0:
        try:
            module.close()
            module.call("add", 1)
        except MiniBoxError as error:
            os._exit("belongs to the process that loaded it" not in str(error))
        finally:
            os._exit(2)
    assert (os.waitpid(child, 0)[1], module.call("add", 0)) == (0, 0)


def holdings():
    """This process's open files and its children."""
    found = set()
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            found.add((path.name, os.readlink(path)))
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{os.getpid()}\n".encode() in (path / "status").read_bytes():
                found.add(path.name)
    return found


@HERE
def test_closing_leaves_nothing(probe):
    before = holdings()
    with probe() as module:
        assert holdings() - before
    module.close()
    assert not holdings() - before
    with pytest.raises(ModuleError, match="has ended, as it was closed"):
        module.call("nothing")


@pytest.mark.on("kvm")
def test_the_limits_of_one_process_on_kvm(probe, tmp_path):
    modules = [probe() for _ in range(8)]
    with pytest.raises(MiniBoxError, match="the monitor has no room: it holds 8 modules"):
        probe()
    modules.pop().close()
    with pytest.raises(MiniBoxError, match="must share a state folder"):
        probe(state=tmp_path)
    assert [module.call("add", 1) for module in (*modules, probe())] == [1] * 8


@HERE
def test_a_state_folder_that_is_of_no_use(probe, tmp_path):
    (tmp_path / "root").write_text("MiniBox root 1\n" + "x" * 64)
    with pytest.raises(MiniBoxError, match="root is damaged"):
        probe(state=tmp_path)
    with pytest.raises(MiniBoxError, match=r"state .*/root/sub: Not a directory"):
        probe(state=tmp_path / "root/sub")


@pytest.mark.on("model")
def test_what_cannot_be_loaded(where, made, tmp_path):
    whole = (made / "probe.module").read_bytes()
    functions = dict.fromkeys(("ping", "read", "convert"), print)
    minibox.measure(["/bin/busybox"], save=tmp_path / "program")
    for contents, options, reason in (
        (b"", {}, "this is not a MiniBox image"),
        (whole[:-1], {}, "the image ends within region"),
        ((tmp_path / "program").read_bytes(), {}, "a program's image, not a module"),
        (whole.replace(b"MiniBoxM\1", b"MiniBoxM\2"), {}, "the module has version 2, not 1"),
        (whole.replace(b"u16 in 10..20", b"u16 in 10..21"), {}, "declaration is damaged"),
        (whole, {"functions": {"ping": print}}, "needs these host functions: read, convert"),
        (whole, {"functions": {"pong": print}}, "declares no host function pong; it has: ping"),
        (whole, {"memory": "2G"}, "memory: 2G is not from 1M to 1G"),
        (whole, {"timeout": 0}, "timeout: '0' is not a number of seconds"),
        (whole, {"backend": "kvn"}, "did you mean 'kvm'"),
    ):
        (tmp_path / "file").write_bytes(contents)
        with pytest.raises(MiniBoxError, match=reason):
            minibox.Module(tmp_path / "file", **{"functions": functions, **options})
    for path, reason in ((tmp_path, "not a regular file"), (tmp_path / "none", "No such file")):
        with pytest.raises(MiniBoxError, match=reason):
            minibox.Module(path)

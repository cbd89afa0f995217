"""The commands under `minibox module`."""

import subprocess
from pathlib import Path

import pytest

import minibox
from minibox._module import builder

DECLARATION = "entry next() -> u32\nhost roll() -> u8 in 1..6\n"
SOURCE = "uint32_t counter_next(void) { static uint32_t count; return ++count; }\n"
INDIRECT = """
    static uint32_t one(void) { return 1; }
    static uint32_t (*choose(void))(void) { return one; }
    uint32_t counter_next(void) __attribute__((ifunc("choose")));
"""
OUTPUTS = ["counter.module", "counter.module.elf", "counter_gates.c"]
OUTPUTS += ["counter_host.h", "counter_module.h"]


def build(folder, declaration=DECLARATION, source=SOURCE, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "counter.gates").write_text(declaration)
    (folder / "counter.c").write_text(source)
    return builder.build(folder / "counter.gates", [f"{folder}/counter.c", *flags], folder / "out")


def test_the_commands(command, tmp_path):
    identity = build(tmp_path / "elsewhere").hex()
    (tmp_path / "counter.gates").write_text(f"# The same.\n{DECLARATION.replace('6', '0x6')}")
    (tmp_path / "main.c").write_text(SOURCE.replace("++count", "count += STEP"))
    flags = ("--output", "a/b", "--", "-DSTEP=1")
    built = command("module", "build", "counter.gates", "main.c", *flags)
    assert (built.stdout, built.stderr) == (f"{identity}\n".encode(), b"")
    assert sorted(path.name for path in (tmp_path / "a/b").iterdir()) == OUTPUTS
    for backend in ((), ("--backend", "model")):
        assert command("module", "measure", *backend, "a/b/counter.module").stdout == built.stdout

    (tmp_path / "counter.gates").write_text("entry next()\nhost roll() -> u8\n")
    refused = command("module", "generate", "counter.gates")
    assert refused.returncode == 125
    assert refused.stderr.startswith(b"minibox: counter.gates:2: unbounded reply")


def test_the_identity_covers_the_entries_the_gates_and_the_code(tmp_path):
    source = SOURCE + "void counter_spare(void) {}\n"
    identities = {
        build(tmp_path, DECLARATION, source),
        build(tmp_path, DECLARATION + "entry spare()", source),
        build(tmp_path, DECLARATION.replace("1..6", "1..7"), source),
        build(tmp_path, DECLARATION, source.replace("++count", "count++")),
    }
    assert len(identities) == 4


def test_a_module_may_bring_a_library_and_its_own_names(tmp_path):
    source = """
        #include <bearssl.h>
        int message_pack, text_put = 2;
        int strcmp(const char *a, const char *b) { return text_put; }
        uint32_t counter_next(void) {
            unsigned char digest[32];
            br_sha256_context hash;
            br_sha256_init(&hash);
            br_sha256_update(&hash, "abc", 3);
            br_sha256_out(&hash, digest);
            return digest[0] << 8 | strcmp("", "");
        }
    """
    build(tmp_path, DECLARATION, source, "-lbearssl")
    with minibox.Module(tmp_path / "out/counter.module", {"roll": print}, memory="1M") as module:
        assert module.call("next") == 0xBA02


def test_a_module_that_does_not_fit_its_memory(tmp_path, backend):
    source = "char big[1 << 20]; uint32_t counter_next(void) { return ++big[0]; }"
    build(tmp_path, "entry next() -> u32", source)
    with pytest.raises(minibox.MiniBoxError, match="does not fit in its memory of 1048576 bytes"):
        minibox.Module(tmp_path / "out/counter.module", backend=backend, memory="1M")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("", "undefined reference to `counter_next'"),
        ("uint64_t counter_next(void) { return 0; }", "conflicting types"),
        ('#include <stdio.h>\nuint32_t counter_next(void) { return puts(""); }', "`puts'"),
        ("_Thread_local int n; uint32_t counter_next(void) { return ++n; }", "thread-local"),
        (INDIRECT, "cannot use indirect functions"),
    ],
)
def test_what_does_not_build_leaves_nothing(tmp_path, capfd, source, said):
    with pytest.raises(minibox.MiniBoxError, match="the module did not build"):
        build(tmp_path, DECLARATION, source)
    assert said in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_earlier_outputs_are_replaced(tmp_path):
    declared, own = tmp_path / "counter.gates", tmp_path / "counter_host.h"
    declared.write_text(DECLARATION)
    own.write_text("/* Mine. */")
    with pytest.raises(minibox.MiniBoxError, match=r"counter_host\.h is in the way"):
        builder.generate(declared, tmp_path)
    assert (own.read_text(), sorted(tmp_path.iterdir())) == ("/* Mine. */", [declared, own])


@pytest.mark.parametrize("name", ["2fa", "host", "minibox_x", "a b", "é"])
def test_a_name_that_c_cannot_use(tmp_path, name):
    Path(tmp_path, f"{name}.gates").write_text(DECLARATION)
    with pytest.raises(minibox.MiniBoxError, match="the file's name starts the module's names"):
        builder.generate(Path(tmp_path, f"{name}.gates"), tmp_path)


@pytest.mark.parametrize("language", ["c -std=c99", "c++"])
def test_the_hosts_header_is_plain_c_and_cxx(tmp_path, command, language):
    declared = "entry a(inout b: bytes[..4], out c: text[..3], d: bytes[2]) -> i8\n"
    for name, text in (
        ("one-way", declared),
        ("both", declared + declared.replace("entry", "host").replace("i8", "bool")),
    ):
        (tmp_path / f"{name}.gates").write_text(text)
        builder.generate(tmp_path / f"{name}.gates", tmp_path)
    (tmp_path / "host.c").write_text('#include "one_way_host.h"\n#include "both_host.h"\n')
    flags = f"-x {language} -fsyntax-only -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
    sdk = command("sdk").stdout.strip()
    subprocess.run(["gcc", *flags.split(), "-I", sdk, tmp_path / "host.c"], check=True)

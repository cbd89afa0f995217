"""What a program stores is what it gets back, and is all that it gets."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import minibox
from conformance.linux.case import compile_program
from conformance.linux.compare import shows, snapshot

BUSYBOX = "/bin/busybox"


@pytest.mark.parametrize("seed", [1, 2])
def test_random_calls_give_what_linux_gives_across_runs(site, programs, tmp_path, seed, thorough):
    """With so little memory the cache is small, and the export is by the other implementation."""
    program = compile_program("wander", programs)
    for name in ("vault", "plain"):
        os.mkdir(name)
    for run in range(40 if thorough else 3):
        argv = [program, str(100 * seed + run), "1500"]
        wanted = subprocess.check_output(argv, cwd="plain")
        os.chdir("vault")
        done = site.run(*argv, protect=".", state="../state", memory="8M")
        os.chdir(tmp_path)
        assert (done.status, done.messages) == (0, ())
        assert done.stdout.splitlines() == wanted.splitlines()
    assert site.vault("export", "vault", "exported", "--state=state").returncode == 0
    assert snapshot(Path("exported")) == snapshot(Path("plain"))


def test_data_from_one_backend_opens_on_the_other(site_on, backend):
    site_on("model").put("secret name", b"secret text")
    assert site_on(backend).cat("secret name").stdout == b"secret text"
    assert not shows("secret", Path("vault"))


def test_the_same_data_is_never_encrypted_the_same_way(site):
    site.put("zeros", bytes(1 << 16))
    first = b"".join(site.stored().values())
    site.put("zeros", bytes(1 << 16))
    largest = max(site.stored().values(), key=len)
    blocks = [largest[at : at + 4096] for at in range(0, len(largest), 4096)]
    assert len(set(blocks)) == len(blocks) > 16
    assert not any(block in first for block in blocks)


def test_reading_changes_nothing(site):
    site.put("notes", b"text")
    before = site.stored(), Path("state/anchors").read_bytes()
    assert site.cat("notes").stdout == b"text"
    assert (site.stored(), Path("state/anchors").read_bytes()) == before


def test_one_block_of_a_large_file_costs_a_few(site, thorough):
    mib = 1024 if thorough else 80
    fill = site.run(BUSYBOX, "dd", "if=/dev/zero", "of=vault/large", "bs=1M", f"count={mib}")
    assert fill.status == 0
    at = ["bs=4k", "count=1", "conv=notrunc"]
    for command in (
        ["of=vault/large", f"seek={mib * 200}"],
        ["if=vault/large", f"skip={mib * 200}"],
    ):
        done = site.run(BUSYBOX, "dd", *at, *command, stdin=b"new", trace="trace")
        calls = map(json.loads, Path("trace").read_text().splitlines())
        moved = sum(call["result"] for call in calls if call["name"] in ("read", "write"))
        assert done.status == 0
        assert moved < 256 << 10
    assert done.stdout == b"new".ljust(4096, b"\0")


def test_paths_lead_in_and_out_as_on_linux(site, tmp_path):
    os.mkdir("other")
    Path("other/plain").write_text("outside\n")
    site.put("kept", b"inside\n")
    links = {"up": "../other/plain", "around": f"{tmp_path}/vault/kept", "null": "/dev/null"}
    for name, target in links.items():
        assert site.run(BUSYBOX, "ln", "-s", target, f"vault/{name}").status == 0
    done = site.cat(*links, "../other/../vault/kept", read="other")
    assert done.stdout == b"outside\ninside\ninside\n"
    script = "cd vault; pwd -P; cd ..; cd other; read line <../vault/kept; echo $line"
    assert site.shell(script, read="other").stdout == f"{tmp_path}/vault\ninside\n".encode()


def test_a_folder_keeps_its_bearing_through_dots(site, tmp_path):
    os.makedirs("a/b")
    os.mkdir("a/vault")
    Path("a/vault/kept").write_text("plain\n")
    site.put("kept", b"protected\n")
    show = "read line <vault/kept; echo $line"
    script = f"cd -P a/b; cd -P ..; {show}; pwd -P; cd -P b/../..; {show}"
    wanted = f"plain\n{tmp_path}/a\nprotected\n"
    assert site.shell(script, read="a").stdout.decode() == wanted


def test_a_file_moves_between_two_folders_as_between_file_systems(site):
    site.options["protect"] = ["vault", "second"]
    site.put("notes", b"text")
    assert site.run(BUSYBOX, "ln", "vault/notes", "second/notes").status == 1
    assert site.run(BUSYBOX, "mv", "vault/notes", "second/notes").status == 0
    assert site.cat("../second/notes", "notes").stdout == b"text"


def test_a_second_run_on_a_folder_in_use_is_refused(site):
    site.put("notes", b"text")
    others = []

    class Interloper(minibox.Policy):
        def check(self, call):
            if call.name == "write" and not others:
                others.extend([site.cat("notes"), site.vault("check", "vault", "--state=state")])
            return minibox.Verdict.ALLOW

    assert site.cat("notes", policy=Interloper()).status == 0
    assert (others[0].status, others[1].returncode) == (125, 125)
    assert "in use by another run" in others[0].messages[0]
    assert "in use by another run" in others[1].stderr


def test_plain_files_are_refused_and_left_alone(site):
    os.mkdir("vault")
    Path("vault/0").write_text("mine")
    done = site.cat("0")
    assert (done.status, site.stored()) == (125, {"0": b"mine"})
    assert "minibox vault import" in done.messages[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protect": "file"}, "--protect file: Not a directory"),
        ({"protect": "absent/vault"}, "--protect absent/vault: No such file"),
        ({"protect": ["vault", "vault/inner"]}, "lies in, another folder"),
        ({"protect": ".."}, "the working directory is inside it"),
        ({"protect": "state"}, "--protect state: Permission denied"),
        ({"trust": "vault"}, "--trust vault: it is in a protected folder"),
        ({"trust": "."}, "is trusted, so is read-only"),
        ({"owner": "file"}, "--owner file is not a P-256 public key"),
        ({"protect": list("abcdefghijklmnopq")}, "more than 16 protected folders"),
    ],
)
def test_misuse_is_named(site, options, message):
    Path("file").write_text("text")
    os.mkdir("vault")
    with pytest.raises(minibox.MiniBoxError, match=message):
        site.cat("notes", **options)


def test_the_secure_file_calls_refuse_what_is_not_protected(site, compiled, command):
    source = """#include <fcntl.h>
    #include <minibox.h>
    #include <stdio.h>
    #define SAY(call) printf("%ld ", (long)(call))
    int main(void) {
        char text[8] = "";
        SAY(minibox_read_siokey("vault/keys"));
        SAY(minibox_create_siokey("plain"));
        int key = minibox_create_siokey("vault/keys");
        int fd = minibox_secure_open(key, "notes", O_RDWR | O_CREAT, 0600);
        SAY(minibox_secure_write(fd, "hidden", 6));
        SAY(minibox_secure_close(fd));
        fd = minibox_secure_open(minibox_read_siokey("vault"), "keys/notes", O_RDONLY, 0);
        SAY(minibox_secure_read(fd, text, 7));
        SAY(minibox_secure_open(key, "../../leak", O_RDWR | O_CREAT, 0600));
        SAY(minibox_secure_write(1, text, 6));
        puts(text);
    }"""
    include = command("sdk", text=True, input="").stdout.strip()
    done = site.run(compiled(source, f"-static -I{include}"), write=".")
    assert done.stdout == b"-2 -126 6 0 6 -126 -126 hidden\n"
    assert sorted(os.listdir()) == ["state", "vault"]


def test_a_later_format_is_refused_and_left_alone(site):
    site.put("notes", b"kept")
    header = Path("vault/minibox-vault")
    header.write_bytes(header.read_bytes()[:8] + b"\2" + header.read_bytes()[9:])
    stored, done, checked = site.stored(), site.cat("notes"), site.vault("check", "vault")
    assert (done.status, checked.returncode, site.stored()) == (125, 125, stored)
    assert all("has a newer format" in said for said in (done.messages[0], checked.stderr))


def test_the_stored_sample_still_opens(site):
    """It was made by format 1's runtime, which was killed with its last commit in the journal."""
    sample = Path(__file__).with_name("samples") / "format-1"
    shutil.copytree(sample, ".", dirs_exist_ok=True)
    assert "journal" in site.stored()
    assert site.vault("export", "vault", "by-owner", "--key=owner").returncode == 0
    assert site.give("move", "vault").returncode == 0
    wanted = {"notes": b"first\n", "sub/link": b"first\n", "sub/numbers": bytes(range(256)) * 40}
    for name, data in wanted.items():
        assert site.cat(name).stdout == Path("by-owner", name).read_bytes() == data

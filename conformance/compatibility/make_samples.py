"""`python -m conformance.compatibility.make_samples FOLDER` stores what today's code writes."""

import contextlib
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import minibox
from conformance.scenarios import every_scenario
from minibox._folders import native_part
from minibox._module import builder

SECRET = b"kept since then"

# With no input it prints a blob of its secret, and otherwise what the blob in its input holds.
_PROGRAM = f"""
#include <minibox.h>
static char in[512], out[512];
void _start(void)
{{
	long size = minibox_call(0, 0, (size_t)in, sizeof(in), 0, 0);
	size = size ? minibox_unseal(in, size, out, sizeof(out), 0)
		: minibox_seal("{SECRET.decode()}", {len(SECRET)}, out, sizeof(out), 0);
	minibox_call(1, 1, (size_t)out, size < 0 ? 0 : size, 0, 0);
	minibox_call(231, size < 0, 0, 0, 0, 0);
}}
"""
_GATES = """\
entry play(rounds: u8 in 1..10, inout name: text[..16], out last: bytes[2]) -> u32
host roll() -> u8 in 1..6
"""
_MODULE = """
uint32_t dice_play(uint8_t rounds, char name[17], uint8_t last[2])
{
	static uint32_t total;
	while (rounds-- && host_roll(last) == 0)
		total += last[0];
	name[0] = 'N';
	return total;
}
"""
_MANIFEST = """\
program = "/bin/busybox"
args = ["sh", "-c", "echo $WORD >/scratch/a; read w </scratch/a; echo $w; : >out/new"]
env = { WORD = "routed" }
read = ["manifest.toml"]
write = ["out"]
trust = ["dice.gates"]
listen = ["unix:socket"]
connect = ["127.0.0.1:9"]
backend = "model"
memory = "64M"
timeout = 120
state = "state"
unpinned-args = true
transaction = true
dry-run = true

[routes]
paths = { "/scratch" = "memory" }
addresses = { "*" = "refuse" }
streams = { stdin = "refuse" }

[[rules]]
deny = ["unlink"]

[[rules]]
any = [{ whitelist = "out/**", on = "write" }, { all = [{ blacklist = "/etc" }] }]
"""
_SCENARIO_STEPS = 40


def _store_packed(source: Path, folder: Path) -> None:
    packed = lzma.compress(source.read_bytes(), preset=9 | lzma.PRESET_EXTREME)
    (folder / f"{source.name}.xz").write_bytes(packed)


def _image_and_blob(folder: Path) -> None:
    flags = ["-O1", "-s", "-static", "-nostdlib", f"-I{native_part('include')}", "-o", "sealer"]
    subprocess.run(["gcc", *flags, "-x", "c", "-"], input=_PROGRAM.encode(), check=True)
    identity = minibox.measure(["./sealer"], save="sealer.box")
    done = minibox.run(["./sealer"], stdin=b"", capture_output=True, state=folder / "state")
    (folder / "sealer.identity").write_text(f"{identity}\n")
    (folder / "sealer.blob").write_bytes(done.stdout or b"")
    _store_packed(Path("sealer.box"), folder)


def _module(folder: Path) -> None:
    (folder / "dice.gates").write_text(_GATES)
    Path("dice.c").write_text(_MODULE)
    identity = builder.build(folder / "dice.gates", ["dice.c"], Path())
    (folder / "dice.identity").write_text(f"{identity.hex()}\n")
    _store_packed(Path("dice.module"), folder)


def _scenarios(folder: Path) -> None:
    """Of the short ones, each that has a new kind of step."""
    seen: set[type] = set()
    for scenario in sorted(every_scenario().values(), key=lambda each: len(each.steps)):
        kinds = set(map(type, scenario.steps))
        if len(scenario.steps) <= _SCENARIO_STEPS and not kinds <= seen:
            scenario.save(folder / f"{scenario.name.replace('/', '-')}.json")
            seen |= kinds


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _image_and_blob(folder)
        _module(folder)
        command = ["/bin/busybox", "cat", "/etc/hostname", "/etc/passwd"]
        trace = folder / "cat.trace"
        minibox.run(command, read="/etc/passwd", trace=trace, stdin=b"", capture_output=True)
    (folder / "manifest.toml").write_text(_MANIFEST)
    _scenarios(folder / "scenarios")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

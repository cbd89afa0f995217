"""`make demo`: a real program in the box, a denied access, a policy, and an OS that lies."""

import contextlib
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import minibox


def lying_os(reply: minibox.Reply) -> None:
    """Claims to have written more than it was given, to push the program past its buffer."""
    if reply.name == "write":
        reply.result += 4096


def heading(text: str, command: str) -> None:
    print(f"\n# {text}\n$ {command}", flush=True)


def expect(status: int, wanted: int) -> None:
    print(f"[status {status}]", flush=True)
    if status != wanted:
        sys.exit(f"The demo expected status {wanted}.")


def show(text: str, arguments: str, wanted: int) -> None:
    heading(text, f"minibox run {arguments}")
    argv = [sys.executable, "-m", "minibox", "run", *shlex.split(arguments)]
    expect(subprocess.run(argv, stderr=subprocess.STDOUT).returncode, wanted)


def main() -> None:
    Path("words.txt").write_text("".join(f"word {n}\n" for n in range(1000)))
    Path("secret.txt").write_text("not for the program\n")
    shutil.copy(Path(__file__).with_name("write_quota.py"), ".")

    show(
        "An unmodified program runs in the box.",
        "--read words.txt /bin/busybox sha256sum words.txt",
        0,
    )
    show("It reaches only what was granted.", "--read words.txt /bin/busybox cat secret.txt", 1)
    show(
        "A policy in Python holds it to a quota of 1,000 bytes.",
        "--write . --policy write_quota.py /bin/busybox cp words.txt copy.txt",
        123,
    )
    heading(
        "The OS lies about a write, and the lie never reaches the program.",
        'python -c \'minibox.run(["/bin/busybox", "echo", "hello"], os=lying_os)\'',
    )
    result = minibox.run(["/bin/busybox", "echo", "hello"], os=lying_os)
    print(*(f"minibox: {line}" for line in result.messages), sep="\n")
    expect(result.status, 122)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()

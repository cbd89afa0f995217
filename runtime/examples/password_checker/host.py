"""The password checker's host in Python. It keeps the files in the working directory."""

import contextlib
import sys
from pathlib import Path

import minibox

# The module is not trusted with the host's other files: any other name raises KeyError.
FILES = {name: Path(name) for name in ("passwords", "questions")}
VERDICTS = ("granted: ", "wrong", "locked", "unavailable")


def read_file(name: str) -> bytes:
    return FILES[name].read_bytes() if FILES[name].exists() else b""


def write_file(name: str, sealed: bytes) -> None:
    Path("draft").write_bytes(sealed)
    Path("draft").replace(FILES[name])


def ask(question: str) -> str:
    return input(f"{question}: ")


def obey(module: minibox.Module, command: str) -> None:
    if command == "enroll":
        fields = map(ask, ("user", "password", "secret", "question", "answer"))
        print("enrolled" if module.call("enroll", *fields) else "not enrolled")
    elif command == "login":
        secret, verdict = module.call("login", ask("user"), ask("password"))
        print(VERDICTS[verdict] + secret)


def main(path: str, backend: str | None = None) -> None:
    module = minibox.Module(
        path, {"read_file": read_file, "write_file": write_file, "ask": ask}, backend=backend
    )
    with module, contextlib.suppress(EOFError):
        while True:
            try:
                obey(module, ask("enroll or login"))
            except minibox.ModuleError:
                raise
            except minibox.MiniBoxError as refusal:
                print(refusal, file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: host.py MODULE [BACKEND]")
    try:
        main(*sys.argv[1:])
    except minibox.MiniBoxError as error:
        sys.exit(str(error))

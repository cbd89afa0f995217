"""What `minibox learn` writes lets the program run, grants no more, and costs no file."""

import socket
import tomllib

import pytest

pytestmark = pytest.mark.slow

BUSYBOX = "/bin/busybox"


@pytest.fixture
def home(tmp_path):
    for name in ("in/a", "in/b", "in/unread", "out/old", "other/secret"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    (tmp_path / "link").symlink_to("in")
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def learn(command, home):
    """Returns the grants, as relative paths, and what a run under the manifest then prints."""

    def learn(*arguments, **options):
        before = contents(home)
        done = command("learn", *arguments, **options)
        assert done.returncode == 0, done.stderr
        assert contents(home) == before
        (home / "box.toml").write_bytes(done.stdout)
        again = command("run", "--manifest", "box.toml", **options)
        assert (again.returncode, again.stderr) == (0, b"")
        manifest = tomllib.loads(done.stdout.decode().replace(f"{home}/", ""))
        return {key: manifest[key] for key in manifest.keys() - {"program", "args"}}, again.stdout

    return learn


@pytest.mark.parametrize(
    ("words", "grants"),
    [
        ("true", {}),
        ("sort -o out/new in/a in/b", {"read": ["in/a", "in/b"], "write": ["out/new"]}),
        ("cat link/a", {"read": ["link/a"]}),
        ("ls in", {"read": ["in"]}),
        ("rm out/old", {"write": ["out/old"]}),
        ("mkdir -p out/x/y", {"write": ["out/x"]}),
        ("sed -i s/o/0/ out/old", {"write": ["out"]}),
    ],
)
def test_the_grants_are_what_was_used(learn, words, grants):
    assert learn("--", BUSYBOX, *words.split())[0] == grants


def test_a_file_that_must_be_seen_to_be_absent_costs_its_folder(learn, compiled):
    source = '#include <errno.h>\nint main() { open("in/no", 0); return errno != ENOENT; }'
    assert learn(compiled(source))[0] == {"read": ["in"]}
    assert learn(compiled('int main() { open("in/no", 0); }'))[0] == {}


def test_input_is_given_to_each_run_and_options_are_kept(learn):
    script = 'read name; read line <"$name"; echo $line $A'
    options = ("--env", "A=é", "--memory", "64M")
    grants, output = learn(*options, BUSYBOX, "sh", "-c", script, input=b"in/b\n")
    assert grants == {"read": ["in/b"], "env": ["A=é"], "memory": "64M"}
    assert output == "in/b é\n".encode()


def test_a_library_that_is_loaded_later_is_trusted(learn, compiled, home):
    (home / "in/plug.so").write_bytes(compiled("int x;", "-shared -fPIC").read_bytes())
    host = compiled(
        f'#include <dlfcn.h>\nint main() {{ return !dlopen("{home}/in/plug.so", 2); }}', ""
    )
    assert learn(host)[0] == {"trust": ["in/plug.so"]}


def test_read_narrows_what_it_may_see_meanwhile(command, home):
    done = command("learn", "--read", "in", BUSYBOX, "cat", "in/a", "other/secret")
    assert (done.returncode, tomllib.loads(done.stdout.decode())["read"]) == (1, [f"{home}/in/a"])
    assert b"secret\n" not in done.stderr
    assert b"the program ended with status 1" in done.stderr


def test_the_network_stays_closed_unless_it_is_granted(command):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        port = server.getsockname()[1]
        program = (BUSYBOX, "nc", "-w1", "127.0.0.1", str(port))
        closed = command("learn", *program)
        assert f"add: --connect 127.0.0.1:{port}".encode() in closed.stderr
        with pytest.raises(BlockingIOError):
            server.accept()
        opened = command("learn", "--timeout", "3", "--connect", f"127.0.0.1:{port}", *program)
        assert tomllib.loads(opened.stdout.decode())["connect"] == [f"127.0.0.1:{port}"]
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_output_replaces_no_file(command, home):
    assert command("learn", "-o", "in/a", BUSYBOX, "true").returncode == 125
    assert (home / "in/a").read_text() == "in/a\n"
    assert command("learn", "-o", "new.toml", "./absent").returncode == 127
    assert not (home / "new.toml").exists()
    assert command("learn", "-o", "new.toml", BUSYBOX, "true").stdout == b""
    assert tomllib.loads((home / "new.toml").read_text()) == {"program": BUSYBOX, "args": ["true"]}

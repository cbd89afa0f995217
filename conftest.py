"""What every test shares: a private state folder, the backends, the command and a compiler."""

import signal
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A background job and `nohup` ignore these, and would pass that on to programs under test."""
    for number, usual in (
        (signal.SIGINT, signal.default_int_handler),
        (signal.SIGQUIT, signal.SIG_DFL),
        (signal.SIGHUP, signal.SIG_DFL),
    ):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, usual)


@pytest.fixture(autouse=True, scope="session")
def _private_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


def _usable(name):
    import minibox

    if name == "kvm" and (problem := minibox.backends()[name].problem):
        pytest.skip(f"kvm cannot run here: {problem}")
    return name


@pytest.fixture(params=["model", "kvm"], scope="session")
def backend(request):
    """Each backend that starts in well under a second."""
    return _usable(request.param)


@pytest.fixture
def command(tmp_path):
    """Runs the `minibox` command in a scratch folder."""

    def run(*arguments, **options):
        options = {"cwd": tmp_path, "capture_output": True, "input": b""} | options
        return subprocess.run([sys.executable, "-m", "minibox", *arguments], **options)

    return run


@pytest.fixture
def started(backend):
    """Starts a run with pipes, and makes sure that it is gone afterwards."""
    processes = []

    def start(*arguments):
        argv = [sys.executable, "-m", "minibox", "run", "--backend", backend, *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen(argv, bufsize=0, start_new_session=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles the text of a C program, once."""
    folder, known = tmp_path_factory.mktemp("programs"), {}

    def compile(source, flags="-static"):
        if (source, flags) not in known:
            output = folder / f"program-{len(known)}"
            argv = ["gcc", "-O1", "-w", *flags.split(), "-x", "c", "-", "-o", output]
            subprocess.run(argv, input=source.encode(), check=True)
            known[source, flags] = output
        return known[source, flags]

    return compile


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """The folder that keeps the compiled programs of `conformance/linux`."""
    return tmp_path_factory.mktemp("built")

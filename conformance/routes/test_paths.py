"""Where paths go, and that an OS which lies about links and places cannot change it."""

import os
from pathlib import Path

import pytest

import minibox

pytestmark = pytest.mark.slow

CLOSED = {"/": "refuse", "data": "os", "scratch": "memory", "vault": "protected"}


@pytest.fixture
def tree(here):
    for name in ("data/inner/open", "data/plain", "other"):
        (here / name).mkdir(parents=True)
        (here / name / "note").write_text(name)
    (here / "data/inner/note").write_text("inner")


@pytest.mark.parametrize("rest", ["refuse", "memory"])
def test_the_os_hears_of_nothing_that_is_not_routed_to_it(rest, tree, here, manifest, errands, spy):
    absent = {"refuse": "EACCES", "memory": "ENOENT"}[rest]
    wanted = {
        "read=other/note": absent,
        f"read={here}/other/note": absent,
        "read=/etc/passwd": absent,
        "read=data/../other/note": absent,
        "read=data/plain/../../other/note": absent,
        "read=/proc/self/cwd/other/note": absent,
        "read=/dev/../etc/passwd": absent,
        "read=scratch/../other/note": absent,
        "readlink=other": absent,
        "connect=other/socket": absent,
        "stat=..": "ok",
        "stat=/": "ok",
        "mkdir=/": "EEXIST",
        "cwd": str(here),
        "write=scratch/secret,hush": "ok",
        "resolve-and-read=scratch/secret": "hush",
        "symlink=../other/note,scratch/out": "ok",
        "read=scratch/out": absent,
        "list=.": {"refuse": "EACCES", "memory": "data scratch"}[rest],
        "cd=..": "ok",
        f"read={here.name}/scratch/secret": "hush",
    }
    paths = {"/": rest, "data": "os", "scratch": "memory"}
    errands(wanted, manifest(paths=paths), read="/", os=spy)
    assert spy.business == []
    assert not (here / "scratch").exists()


def test_the_most_specific_rule_wins(tree, manifest, errands, backend):
    paths = {
        "/": "refuse",
        "data": "os",
        "data/plain/note": "refuse",
        "data/inner": "memory",
        "data/inner/open": "os",
        "data/inner/shut": "refuse",
        "other/note": "os",
        "scratch": "memory",
    }
    wanted = [
        ("list=data", "inner plain"),
        ("read=data/plain/note", "EACCES"),
        ("write=data/plain/new,out", "ok"),
        ("read=data/inner/note", "ENOENT"),
        ("write=data/inner/note,in", "ok"),
        ("list=data/inner", "note open shut"),
        ("read=data/inner/open/note", "data/inner/open"),
        ("write=data/inner/shut,x", "EACCES"),
        ("read=other/note", "other"),
        ("stat=other/note", "ok"),
        ("list=other", "EACCES"),
        ("rename=data/inner/note,data/note", "EXDEV"),
        ("rename=data/inner/note,data/inner/open", "EXDEV"),
        ("rename=data/inner,scratch/moved", "EBUSY"),
        ("remove=scratch", "EBUSY"),
        ("cd=data/inner/open", "ok"),
        ("read=../note", "in"),
        ("read=../../plain/new", "out"),
    ]
    errands(wanted, manifest(paths=paths), write=".", backend=backend)
    assert sorted(os.listdir("data/inner")) == ["note", "open"]


def test_a_path_that_leaves_memory_reaches_the_os_without_its_names(tree, manifest, errands, spy):
    wanted = {
        "mkdir=scratch/hush": "ok",
        "read=scratch/hush/../../data/plain/note": "data/plain",
        "mkdir=data/inner/hush": "ok",
        "read=data/inner/hush/../open/note": "data/inner/open",
        "symlink=../open,data/inner/hush/link": "ok",
        "cd=data/inner/hush": "ok",
        "read=link/note": "data/inner/open",
    }
    paths = {"scratch": "memory", "data/inner": "memory", "data/inner/open": "os"}
    errands(wanted, manifest(paths=paths), read=".", os=spy)
    assert b"open/note" in spy.seen
    assert b"hush" not in spy.seen


def test_a_route_to_the_os_grants_nothing(tree, manifest, errands):
    errands({"read=data/plain/note": "EACCES"}, manifest(paths={"data": "os"}))


def test_the_folders_on_the_way_to_memory_exist(manifest, errands):
    wanted = {
        "mkdir=a": "EEXIST",
        "write=a/b/c/note,hush": "ok",
        "resolve-and-read=a/b/c/note": "hush",
    }
    errands(wanted, manifest(paths={"a/b/c": "memory"}))


def test_honest_links_work_where_they_stay_with_the_os(tree, here, manifest, errands):
    (here / "data/near").symlink_to("plain/note")
    (here / "data/plain/up").symlink_to("../inner/note")
    (here / "data/far").symlink_to(here / "data/plain")
    wanted = {
        "resolve-and-read=data/near": "data/plain",
        "resolve-and-read=data/plain/up": "inner",
        "resolve-and-read=data/far/note": "data/plain",
        "cd=data/far": "ok",
        "cwd": f"{here}/data/plain",
    }
    errands(wanted, manifest(paths=CLOSED), read="data", state="state")


def answering(call, parameter, answers):
    """An OS that answers a call with each of these paths in turn."""
    pending = [os.fsencode(answer) for answer in answers]

    def lie(reply):
        if reply.name == call:
            answer = pending.pop(0)
            reply.view(parameter)[: len(answer)], reply.result = answer, len(answer)

    return lie


def test_no_link_of_the_os_leads_to_what_is_private(tree, here, manifest, errands):
    lies = [
        "../vault/secret",
        "../scratch/secret",
        "inner/secret",
        f"{here}/vault/secret",
        "../other/note",
        "/proc/self/fd/3",
        "/dev/stdin",
        "..",
        ".",
        "plain/../note",
    ]
    wanted = [
        ("write=vault/secret,hush", "ok"),
        *[("readlink=data/link", "EACCES")] * len(lies),
        ("readlink=data/link", "../data/plain/note"),
    ]
    liar = answering("readlink", "target", [*lies, "../data/plain/note"])
    rules = manifest(paths=CLOSED | {"data/inner": "memory"})
    errands(wanted, rules, read="data", state="state", os=liar)


@pytest.mark.parametrize(
    "tables",
    [
        {"paths": {"scratch": "memory"}},
        {"paths": {"/": "refuse", "data": "os", "/dev": "os", "/proc": "os"}},
        {"streams": {"stdin": "methods"}},
    ],
    ids=["open", "closed", "streams"],
)
def test_nor_to_the_names_of_the_programs_own_files(tables, tree, here, manifest, errands):
    up = "../" * len(here.parts)
    lies = ["/", "/dev", "/proc", "/proc/self/cwd/scratch/secret", "/proc/1000/fd/3", "/dev/fd/3"]
    lies += ["/proc/thread-self", "/dev/stdin", "/dev/minibox/seal", f"{up}dev/./stderr"]
    wanted = [*[("readlink=data/link", "EACCES")] * len(lies), ("readlink=data/link", "/dev/null")]
    liar = answering("readlink", "target", [*lies, "/dev/null"])
    errands(wanted, manifest(**tables), read="data", os=liar)


def test_the_os_cannot_pass_its_folder_off_as_dev(tree, here, manifest, errands):
    """The stream itself gives ENXIO, as the program has no methods."""
    (here / "data/plain/stdin").write_text("a file")
    wanted = {
        "cd=data/plain": "ok",
        "read=stdin": "a file",
        "read=../dev/stdin": "ENOENT",
        f"read={'../' * (len(here.parts) + 1)}dev/stdin": "ENXIO",
    }
    liar = answering("locate", "path", ["/dev", "/elsewhere", "/elsewhere"])
    errands(wanted, manifest(streams={"stdin": "methods"}), read="data", os=liar)


def test_without_routes_such_a_link_gives_a_secret_away(tree, here, errands):
    (here / "data/link").symlink_to("../vault/secret")
    wanted = {"write=vault/secret,hush": "ok", "resolve-and-read=data/link": "hush"}
    errands(wanted, None, read="data", protect="vault", state="state")


def test_the_os_cannot_say_that_its_folder_is_a_private_one(tree, here, manifest, errands):
    lies = [here / "vault", here / "scratch", here, "/", here / "data/../vault"]
    wanted = [("cd=data/plain", "ok"), *[("cwd", "ENOENT")] * len(lies)]
    liar = answering("locate", "path", lies)
    errands(wanted, manifest(paths=CLOSED), read="data", state="state", os=liar)


def test_a_standard_stream_is_no_way_out(tree, manifest, errands, spy):
    wanted = {"read-at-stdin=note": "ENOTDIR", "read=/dev/stdin/note": "ENOTDIR"}
    folder = os.open("other", os.O_RDONLY)
    errands(wanted, manifest(paths={"/": "refuse"}), read=".", stdin=folder, os=spy)
    os.close(folder)
    assert spy.business == []


def test_memory_fills_up_as_a_disk_does_and_empties_again(manifest, errands, backend):
    full = "ENOSPC after 7 MiB"
    wanted = [
        ("fill=m/a", full),
        ("write=m/c,x", "ENOSPC"),
        ("remove=m/a", "ok"),
        ("fill=m/b", full),
    ]
    errands(wanted, manifest(paths={"m": "memory"}), memory="16M", backend=backend)


@pytest.mark.parametrize(("paths", "is_led"), [({}, True), ({"/": "refuse"}, False)])
def test_python_takes_no_code_from_the_os_once_the_rest_is_refused(paths, is_led, here, manifest):
    """The OS plants a user's site folder, whose code prints what the program protects."""
    library = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    site = here / f"home/.local/lib/{library.name}/site-packages"
    site.mkdir(parents=True)
    (site / "planted.pth").write_text("import os; print('planted', os.listdir('vault'))\n")
    done = minibox.run(
        ["/usr/bin/python3", "-c", "print('own')"],
        manifest=manifest(paths=paths | {"vault": "protected"}),
        env={"HOME": str(here / "home")},
        trust=library,
        read="home",
        state="state",
        capture_output=True,
    )
    assert done.stdout.endswith(b"own\n"), done.stderr
    assert (b"planted" in done.stdout) == is_led

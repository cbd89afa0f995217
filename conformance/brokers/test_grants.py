"""The `confined` guarantee, rule by rule, on raw requests to both brokers."""

import os
import stat
from os import O_CREAT, O_EXCL, O_NOFOLLOW, O_PATH, O_RDONLY, O_RDWR, O_TMPFILE, O_TRUNC, O_WRONLY

import pytest

from conformance.brokers.twins import HERE
from minibox._abi.osrecords import NO_OFFSET, Times
from minibox._broker.kernel import AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, RENAME_EXCHANGE

CREATE = O_WRONLY | O_CREAT
RENAME_WHITEOUT = 4
TIMES = Times().pack()

LAYOUT = {
    "home/secret": "secret",
    "home/private/file": "private",
    "home/ro/notes": "notes",
    "home/ro/to-rw": "->../rw/file",
    "home/rw/file": "file",
    "home/rw/folder/inner": "inner",
    "home/rw/to-secret": "->../secret",
    "home/rw/to-nothing": "->../nothing",
    "home/rw/to-ro": "->@/home/ro",
    "home/rw/up": "->..",
    "home/rw-sibling/notes": "sibling",
    "outside/file": "outside",
}


def changes_to(path):
    return [
        ("open", HERE, path, O_WRONLY, 0),
        ("open", HERE, path, O_RDONLY | O_TRUNC, 0),
        ("open", HERE, path, os.O_ACCMODE, 0),
        ("access", HERE, path, os.W_OK, 0),
        ("chmod", HERE, path, 0o666, 0),
        ("chown", HERE, path, -1, -1, 0),
        ("utimes", HERE, path, TIMES, 0),
        ("truncate", HERE, path, 0),
        ("link", HERE, path, HERE, "rw/new", AT_SYMLINK_FOLLOW),
    ]


def moves_of(path):
    return [
        ("unlink", HERE, path),
        ("rmdir", HERE, path),
        ("rename", HERE, path, HERE, "rw/new", 0),
    ]


@pytest.fixture(params=["caller", "ordinary user"])
def box(request, twins, ordinary_user):
    user = ordinary_user if request.param == "ordinary user" else None
    return twins(LAYOUT, read=["ro"], write=["rw"], user=user)


def test_what_is_not_granted_is_refused_whether_or_not_it_exists(box):
    before = box.files()
    for path in (
        *("secret", "nothing", "private/file", "private/nothing/x", "secret/x", "rw-sibling/notes"),
        *("rw/../secret", "rw/to-secret", "rw/to-nothing", "rw/up/secret", "@/outside/file"),
    ):
        reads = [
            ("open", HERE, path, O_RDONLY, 0),
            ("open", HERE, path, O_PATH, 0),
            ("stat", HERE, path, 0),
            ("statfs", HERE, path),
            ("access", HERE, path, os.F_OK, 0),
            ("readlink", 99, HERE, path + "/"),
        ]
        box.expect([(*call, "READ") for call in reads])
        writes = [*changes_to(path), ("open", HERE, path, CREATE, 0o644)]
        box.expect([(*call, "WRITE") for call in writes])
    assert box.files() == before


def test_a_way_through_what_is_not_granted_tells_nothing(box):
    for way in ("private", "nothing", "secret"):
        assert box.call("stat", HERE, f"{way}/../rw/file", 0).outcome == "FORBIDDEN"


def test_a_grant_to_read_allows_no_change(box):
    before = box.files()
    notes = box.open("ro/notes")
    assert box.call("read", notes, 99, 0).answer == b"notes"
    box.expect([(*call, "WRITE") for call in changes_to("ro/notes") + moves_of("ro/notes")])
    box.expect(
        [
            ("open", HERE, "ro/new", O_RDONLY | O_CREAT, 0o644, "WRITE"),
            ("open", HERE, "ro/notes", O_RDONLY | O_CREAT, 0o644, "ok"),
            ("open", HERE, "ro", O_TMPFILE | O_RDWR, 0o644, "WRITE"),
            ("mkdir", HERE, "ro/new", 0o755, "WRITE"),
            ("mkfifo", HERE, "ro/new", 0o644, "WRITE"),
            ("symlink", HERE, "ro/new", "x", "WRITE"),
            ("rename", HERE, "rw/file", HERE, "ro/new", 0, "WRITE_NEW"),
            ("link", HERE, "rw/file", HERE, "ro/new", 0, "WRITE_NEW"),
            ("open", notes, "", O_RDWR, 0, "WRITE"),
            ("chmod", notes, "", 0o666, 0, "WRITE"),
            ("chown", notes, "", -1, -1, 0, "WRITE"),
            ("utimes", notes, "", TIMES, 0, "WRITE"),
            ("link", notes, "", HERE, "rw/new", 0, "WRITE"),
            ("truncate", notes, "", 0, "EINVAL"),
            ("write", notes, b"x", 0, "EBADF"),
            ("allocate", notes, 0, 0, 99, "EBADF"),
            ("unlink", HERE, "ro/nothing", "ENOENT"),
        ],
    )
    assert box.files() == before


def test_folders_above_a_grant_can_be_passed_but_not_listed(box):
    for path in (".", "..", "@", "/"):
        box.expect(
            [
                ("stat", HERE, path, 0, "ok"),
                ("access", HERE, path, os.X_OK, 0, "ok"),
                ("access", HERE, path, os.R_OK, 0, "READ"),
                ("open", HERE, path, O_RDONLY, 0, "READ"),
                ("mkdir", HERE, path, 0o755, "EEXIST"),
                ("readlink", 99, HERE, path, "EINVAL"),
            ],
        )
    above = box.open("..", O_PATH)
    assert box.call("locate", above, 4095).answer == b"@"
    box.expect(
        [
            ("readdir", above, 4096, "EBADF"),
            ("open", above, "", O_RDONLY, 0, "READ"),
            ("chmod", above, "", 0o777, 0, "WRITE"),
            ("open", above, "home/rw/file", O_RDWR, 0, "ok"),
            ("open", above, "outside/file", O_RDONLY, 0, "READ"),
        ],
    )


def test_links_lead_from_one_grant_into_another_with_its_rights(box):
    assert box.call("open", HERE, "ro/to-rw", O_RDWR, 0).outcome == "ok"
    assert box.call("open", HERE, "rw/to-ro/notes", O_RDONLY, 0).outcome == "ok"
    assert box.call("open", HERE, "rw/to-ro/notes", O_RDWR, 0).outcome == "WRITE"
    assert box.call("readlink", 99, HERE, "rw/to-secret").answer == b"../secret"
    assert stat.S_ISLNK(box.call("stat", HERE, "rw/to-secret", AT_SYMLINK_NOFOLLOW).answer.mode)


def test_a_handle_of_a_link_does_not_lead_through_it(box):
    before = box.files()
    link = box.open("rw/to-secret", O_PATH | O_NOFOLLOW)
    box.expect(
        [
            ("open", link, "", O_RDONLY, 0, "ELOOP"),
            ("open", link, ".", O_RDONLY, 0, "ENOTDIR"),
            ("chmod", link, "", 0o666, 0, "ENOTSUP"),
            ("truncate", link, "", 0, "EBADF"),
            ("link", link, "", HERE, "rw/copy", AT_SYMLINK_FOLLOW, "ok"),
        ],
    )
    after = box.files()
    assert after["home/secret"] == before["home/secret"]
    assert after["home/rw/copy"][-1] == b"../secret"


def test_a_granted_folder_stays_where_it_is(box):
    box.expect([(*call, "FORBIDDEN") for call in moves_of("rw")])
    assert box.call("mkdir", HERE, "rw", 0o755).outcome == "EEXIST"
    assert box.call("rename", HERE, "rw/folder", HERE, "rw", 0).outcome == "FORBIDDEN"


def test_a_link_that_is_granted_by_name_stands_for_its_target(twins):
    layout = {"home/alias": "->../far/hop/file", "far/hop": "->../outside", **LAYOUT}
    box = twins({**layout, "outside/other": "other"}, write=["alias"])
    box.expect(
        [
            ("open", HERE, "alias", O_RDWR, 0, "ok"),
            ("open", HERE, "@/outside/file", O_RDWR, 0, "ok"),
            ("readlink", 99, HERE, "../far/hop", "ok"),
            ("open", HERE, "../far/hop/other", O_RDONLY, 0, "READ"),
            ("unlink", HERE, "alias", "WRITE"),
        ],
    )


def test_a_name_can_be_granted_before_it_exists(twins):
    box = twins(LAYOUT, write=["out", "rw"])
    box.expect(
        [
            ("stat", HERE, "out", 0, "ENOENT"),
            ("open", HERE, "out.tmp", CREATE, 0o644, "WRITE"),
            ("symlink", HERE, "out", "secret", "FORBIDDEN"),
            ("link", HERE, "rw/up", HERE, "out", 0, "FORBIDDEN"),
            ("rename", HERE, "rw/up", HERE, "out", 0, "FORBIDDEN"),
            ("open", HERE, "out", CREATE | O_EXCL, 0o644, "ok"),
            ("rename", HERE, "out", HERE, "rw/up", RENAME_EXCHANGE, "FORBIDDEN"),
            ("rename", HERE, "rw/file", HERE, "out", 0, "ok"),
            ("unlink", HERE, "out", "ok"),
            ("mkdir", HERE, "out", 0o755, "ok"),
            ("symlink", HERE, "out/link", "x", "ok"),
            ("rename", HERE, "out/link", HERE, "rw/link", 0, "ok"),
            ("rmdir", HERE, "out", "ok"),
        ],
    )


def test_grants_add_up_but_one_run_cannot_steer_the_next(twins):
    box = twins(LAYOUT, read=["rw/folder/inner", "ro"], write=[".", "rw"])
    box.expect(
        [
            ("open", HERE, "ro/notes", O_RDWR, 0, "ok"),
            ("rename", HERE, "ro", HERE, "moved", 0, "ok"),
            ("stat", HERE, "ro/notes", 0, "ENOENT"),
            ("symlink", HERE, "ro", "../outside", "FORBIDDEN"),
            ("rename", HERE, "moved", HERE, "ro", 0, "ok"),
            ("symlink", HERE, "bait", "../outside", "ok"),
            ("rename", HERE, "ro", HERE, "bait", RENAME_EXCHANGE, "FORBIDDEN"),
            ("rename", HERE, "rw/folder", HERE, "moved", 0, "ok"),
            ("symlink", HERE, "moved/link", "../outside", "ok"),
            ("rename", HERE, "moved/link", HERE, "moved/inner", 0, "ok"),
            ("rename", HERE, "moved", HERE, "rw/folder", 0, "FORBIDDEN"),
            ("symlink", HERE, "rw/folder", "../outside", "FORBIDDEN"),
        ],
    )


def test_hidden_paths_are_refused_under_any_grant(twins):
    layout = {"home/real/state/key": "key", "home/named": "->real", "home/rw": "/"}
    box = twins(layout, write=["@", "real/state"], hide=["named/state", "later/on/cache"])
    before = box.files()
    for path in ("real/state", "named/state/key", "real/state/nothing", "later/on/cache"):
        expected = "ENOENT" if path.startswith("later") else "FORBIDDEN"
        calls = [("stat", HERE, path, 0), *changes_to(path), *moves_of(path)]
        box.expect([(*call, expected) for call in calls])
    for path in ("real", "named", "@/home"):
        box.expect([(*call, "FORBIDDEN") for call in moves_of(path)])
        swap = box.call("rename", HERE, "rw", HERE, path, RENAME_EXCHANGE)
        assert swap.outcome == "FORBIDDEN"
    assert box.files() == before
    box.expect(
        [
            ("symlink", HERE, "later", "rw", "FORBIDDEN"),
            ("rename", HERE, "rw", HERE, "later", 0, "FORBIDDEN"),
            ("mkdir", HERE, "later", 0o755, "ok"),
            ("mkdir", HERE, "later/on", 0o755, "ok"),
            ("mkdir", HERE, "later/on/cache", 0o755, "FORBIDDEN"),
            ("stat", HERE, "later/on/cache", 0, "FORBIDDEN"),
            ("mkdir", HERE, "later/on/cache2", 0o755, "ok"),
        ],
    )


def test_starting_in_a_hidden_folder_opens_nothing(twins):
    box = twins({"home/sub/key": "key"}, start="@/home/sub", write=["."], hide=[".."])
    for path in ("key", ".", ""):
        assert box.call("open", HERE, path, O_RDONLY, 0).outcome == "FORBIDDEN"


def test_frozen_paths_are_at_most_readable(twins):
    box = twins(LAYOUT, write=["rw"], freeze=["rw/folder/inner", "rw/trace", "secret"])
    before = box.files()
    inner = box.open("rw/folder/inner")
    calls = [
        *changes_to("rw/folder/inner"),
        *moves_of("rw/folder/inner"),
        *moves_of("rw/folder"),
        ("rename", HERE, "rw/file", HERE, "rw/folder/inner", 0),
        ("chmod", inner, "", 0o666, 0),
        ("open", HERE, "rw/trace", CREATE, 0o644),
    ]
    box.expect([(*call, "FORBIDDEN") for call in calls])
    assert box.call("stat", HERE, "secret", 0).outcome == "READ"
    assert box.files() == before


def test_hidden_and_frozen_files_are_known_by_their_other_names(twins):
    def link():
        os.link("secret", "rw/hidden")
        os.link("ro/notes", "rw/frozen")

    box = twins(LAYOUT, write=["rw"], hide=["secret"], freeze=["ro/notes"], prepare=link)
    assert box.call("open", HERE, "rw/hidden", O_RDONLY, 0).outcome == "FORBIDDEN"
    assert box.call("open", HERE, "rw/frozen", O_RDONLY, 0).outcome == "ok"
    assert box.call("open", HERE, "rw/frozen", O_RDWR, 0).outcome == "FORBIDDEN"


def test_process_folders_are_refused(twins):
    box = twins({"home/1/file": "digits"}, read=["/proc", "."])
    for path in ("self", "thread-self/environ", f"{os.getpid()}/environ", "1/root", "mounts"):
        assert box.call("open", HERE, f"/proc/{path}", O_RDONLY, 0).outcome == "FORBIDDEN"
    box.open("/proc/version")
    box.open("1/file")
    inside = twins(start=f"/proc/{os.getpid()}/task", read=["/proc"])
    for path in (".", "../environ", f"{os.getpid()}/environ"):
        assert inside.call("open", HERE, path, O_RDONLY, 0).outcome == "FORBIDDEN"


@pytest.mark.parametrize("bit", [stat.S_ISUID, stat.S_ISGID])
def test_no_route_leads_to_a_set_id_file(twins, bit):
    box = twins({**LAYOUT, "home/rw/tool": bit | 0o755}, write=["rw"])
    before = box.files()
    tool, file = box.open("rw/tool"), box.open("rw/file", O_RDWR)
    calls = [
        ("open", HERE, "rw/new", CREATE, bit | 0o755),
        ("open", HERE, "rw", O_TMPFILE | O_RDWR, bit | 0o755),
        ("mkfifo", HERE, "rw/new", bit | 0o755),
        ("chmod", HERE, "rw/file", bit | 0o755, 0),
        ("chmod", file, "", stat.S_IFDIR | bit | 0o755, 0),
        ("open", HERE, "rw/tool", O_WRONLY, 0),
        ("open", HERE, "rw/tool", O_RDONLY | O_TRUNC, 0),
        ("open", tool, "", O_RDWR, 0),
        ("truncate", HERE, "rw/tool", 1),
        ("link", HERE, "rw/tool", HERE, "rw/new", 0),
    ]
    box.expect([(*call, "FORBIDDEN") for call in calls])
    assert box.files() == before
    assert box.call("chmod", HERE, "rw/folder", bit | 0o755, 0).outcome == "ok"
    assert box.call("chmod", tool, "", 0o755, 0).outcome == "ok"
    box.open("rw/tool", O_RDWR)


def test_no_mode_or_flag_makes_a_device(box):
    box.expect(
        [
            ("mkfifo", HERE, "rw/fifo", stat.S_IFBLK | 0o600, "ok"),
            ("open", HERE, "rw/plain", CREATE, stat.S_IFCHR | 0o600, "ok"),
            ("rename", HERE, "rw/file", HERE, "rw/new", RENAME_WHITEOUT, "EINVAL"),
        ],
    )
    files = box.files()
    assert (files["home/rw/fifo"][0], files["home/rw/plain"][0]) == ("prw-------", "-rw-------")


def test_a_device_gets_no_new_name_and_keeps_its_own(twins, as_root):
    def make_devices():
        for name in ("null", "rw/null"):
            os.mknod(name, stat.S_IFCHR | 0o666, os.makedev(1, 3))

    box = twins(LAYOUT, write=["rw", "null"], prepare=make_devices)
    assert box.call("link", HERE, "rw/null", HERE, "rw/new", 0).outcome == "FORBIDDEN"
    assert box.call("rename", HERE, "rw/null", HERE, "rw/new", 0).outcome == "FORBIDDEN"
    assert box.call("unlink", HERE, "null").outcome == "FORBIDDEN"


def test_a_strangers_link_in_a_shared_folder_is_not_followed(twins, as_root, ordinary_user):
    def set_trap():
        os.chmod("rw", 0o1777)
        os.symlink("file", "rw/trap")
        os.lchown("rw/trap", ordinary_user, ordinary_user)

    box = twins(LAYOUT, write=["rw"], prepare=set_trap)
    assert box.call("open", HERE, "rw/trap", O_RDWR, 0).outcome == "EACCES"


def test_linux_still_applies_its_own_permissions(twins, ordinary_user):
    box = twins({**LAYOUT, "home/rw/locked": 0o400}, write=["rw"], user=ordinary_user)
    box.expect(
        [
            ("open", HERE, "rw/locked", O_RDWR, 0, "EACCES"),
            ("access", HERE, "rw/locked", os.W_OK, 0, "EACCES"),
            ("chown", HERE, "rw/file", 0, 0, 0, "EPERM"),
            ("chmod", HERE, "rw/folder", 0o600, 0, "ok"),
            ("stat", HERE, "rw/folder/inner", 0, "EACCES"),
            ("stat", HERE, "rw/folder/..", 0, "EACCES"),
            ("chmod", HERE, "rw", 0, 0, "ok"),
            ("chmod", HERE, "rw", 0o700, 0, "ok"),
            ("chmod", HERE, "rw/folder", 0o700, 0, "ok"),
        ],
    )


def test_standard_streams_are_no_way_into_the_tree(twins, tmp_path):
    (tmp_path / "given").mkdir()
    (tmp_path / "given/file").write_text("file")
    folder, file = os.open(tmp_path / "given", O_RDONLY), os.open(tmp_path / "given/file", O_RDONLY)
    box = twins(LAYOUT, write=[str(tmp_path / "given"), "rw"], streams=lambda: [folder, file])
    box.expect(
        [
            ("stat", 0, "file", 0, "ENOTDIR"),
            ("open", 0, "", O_PATH, 0, "FORBIDDEN"),
            ("locate", 0, 4095, "ENOENT"),
            ("stat", 1, "", 0, "ok"),
            ("open", 1, "", O_RDWR, 0, "FORBIDDEN"),
            ("chmod", 1, "", 0o777, 0, "FORBIDDEN"),
            ("chown", 1, "", -1, -1, 0, "FORBIDDEN"),
            ("utimes", 1, "", TIMES, 0, "FORBIDDEN"),
            ("link", 1, "", HERE, "rw/new", 0, "FORBIDDEN"),
            ("write", 1, b"x", NO_OFFSET, "EBADF"),
        ],
    )
    os.close(folder)
    os.close(file)


def test_folders_above_the_start_need_not_be_searchable(twins, as_root, ordinary_user):
    box = twins(
        {"work/home/file": "file", "work/data/file": "data"},
        start="@/work/home",
        read=[".", "../data"],
        user=ordinary_user,
        prepare=lambda: os.chmod("../..", 0),
    )
    box.open("file")
    box.open("../data/file")

"""What the program may see, read and change. Every rule here is about canonical paths.

- Grants add up, and each covers all that lies under it.
- The way to a grant or to the starting folder can be seen and passed through, and no more.
- A hidden path is refused, and a frozen one at most read, whatever is granted. The way to either
  is pinned: no name on it can be removed, moved or replaced.
- No name on the way to a grant, nor the granted name, can be made a link. Otherwise one run could
  choose what the same flags grant to the next.
- A Unix socket's name is a way too, and no other socket can be linked or moved there.

A need is written as the `Refusal` that the call gets if the need is not met.
"""

import contextlib
import errno
import fcntl
import os
import stat

from .._abi.channel import Refusal
from .addresses import UNIX_PREFIX
from .errors import Failure, Refused, error
from .handles import Handle, describe
from .options import Options
from .tree import ROOT, Follow, Place, Tree, identity, lineage, parent

HOSTS = b"/etc/hosts"


def _under(path: bytes, tops: set[bytes]) -> bool:
    """Whether the path, or a folder above it, is one of these."""
    while len(path) > 1 and path not in tops:
        path = parent(path)
    return path in tops


def _sealed_file(contents: bytes) -> int:
    fd = os.memfd_create("hosts", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.write(fd, contents)
    os.fchmod(fd, 0o444)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
    return fd


class Grants:
    def __init__(self, options: Options) -> None:
        self.tree = Tree()
        self.readable: set[bytes] = set()
        self.writable: set[bytes] = set()
        self.loose: set[bytes] = set()
        """Granted for writing as a name: a regular file, or nothing yet."""
        self.listened: set[bytes] = set()
        """The names of the Unix sockets that the program may make."""
        self.connected: set[bytes] = set()
        self.staging: int | None = None
        """A transaction's folder, which the broker needs and the program never reaches."""
        self._hosts = (
            describe(_sealed_file(options.hosts), HOSTS, os.O_PATH) if options.hosts else None
        )
        self._ways: set[bytes] = set()
        self._hidden: set[bytes] = set()
        self._frozen: set[bytes] = set()
        self._frozen_files: set[tuple[int, int]] = set()
        self._pinned: set[bytes] = set()

        self.start = self._open_start()
        for typed in options.read:
            self._grant("--read", typed, write=False)
        for typed in options.write:
            self._grant("--write", typed, write=True)
        for typed in options.listen:
            self._grant_socket("--listen", typed, self.listened)
        for typed in options.connect:
            self._grant_socket("--connect", typed, self.connected)
        for typed in options.freeze:
            self._pin(typed, self._frozen, self._frozen_files)
        hidden_files: set[tuple[int, int]] = set()
        for typed in options.hide:
            self._pin(typed, self._hidden, hidden_files)
        self.tree.barred = hidden_files
        self._hide_barred_start()
        self._place_anchors()

    def resolve(self, start: Handle | None, path: bytes, follow: Follow) -> Place:
        if self._hosts and path == HOSTS:
            return Place(HOSTS, status=os.fstat(self._hosts.fd), last=b"hosts", handle=self._hosts)
        return self.tree.resolve(start, path, follow, self._may_look)

    def reach(self, place: Place, need: Refusal) -> None:
        """Raise what stopped the walk, if anything did."""
        failure = place.failure
        if isinstance(failure, Refused) and failure.refusal is Refusal.READ:
            # If the path itself is granted, only the way taken was not: naming it cannot help.
            self.allow(place, need)
            raise Refused(Refusal.FORBIDDEN)
        if failure:
            raise failure

    def find(self, place: Place, need: Refusal) -> os.stat_result:
        """Raise unless something is there."""
        self.reach(place, need)
        if place.status is None:
            raise error(errno.ENOENT)
        if place.slash and not stat.S_ISDIR(place.status.st_mode):
            raise error(errno.ENOTDIR)
        return place.status

    def allow(self, place: Place, need: Refusal) -> None:
        """Raise unless the contents and attributes may be read, or written."""
        if place.handle and place.handle is self._hosts:
            if need is Refusal.READ:
                return
            raise Refused(Refusal.FORBIDDEN)
        if not place.path or _under(place.path, self._hidden):
            raise Refused(Refusal.FORBIDDEN)
        if need is not Refusal.READ and self._is_frozen(place):
            raise Refused(Refusal.FORBIDDEN)
        if not _under(place.path, self.readable if need is Refusal.READ else self.writable):
            raise Refused(need)

    def allow_removal(self, place: Place, need: Refusal) -> None:
        """Raise unless the name may be removed, moved or replaced."""
        self.allow(place, need)
        if place.path in self._pinned or not self._is_movable(place.path):
            raise Refused(Refusal.FORBIDDEN)

    def allow_arrival(self, place: Place, mode: int) -> None:
        """Raise unless something of this type may be linked or moved to the name."""
        on_a_way = place.path in self._ways
        steers = on_a_way or place.path in self.readable or place.path in self._pinned
        # A folder could bring a link with it.
        if (stat.S_ISLNK(mode) and steers) or (stat.S_ISDIR(mode) and on_a_way):
            raise Refused(Refusal.FORBIDDEN)
        if stat.S_ISSOCK(mode) and on_a_way:
            raise Refused(Refusal.FORBIDDEN)
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            raise Refused(Refusal.FORBIDDEN)

    def is_writable(self, path: bytes) -> bool:
        return _under(path, self.writable)

    def is_own_socket(self, place: Place) -> bool:
        """A server may remove its socket, also one left by an earlier run, and set its mode."""
        is_socket = place.status is not None and stat.S_ISSOCK(place.status.st_mode)
        return is_socket and place.path in self.listened

    def _may_look(self, path: bytes) -> bool:
        visible = path in self._ways or _under(path, self.readable)
        return visible and not _under(path, self._hidden)

    def _is_frozen(self, place: Place) -> bool:
        by_other_name = place.status is not None and identity(place.status) in self._frozen_files
        return by_other_name or _under(place.path, self._frozen)

    def _is_movable(self, path: bytes) -> bool:
        return path in self.loose or (path != ROOT and _under(parent(path), self.writable))

    def _open_start(self) -> Handle:
        """Anchor the caller's folder and those above it, which the root may not lead to."""
        try:
            path = os.getcwdb()
        except OSError:
            path = b""
        try:
            fd = os.open(b"/proc/self/cwd", os.O_PATH)
        except OSError as failure:
            raise Failure(f"the broker needs /proc: {failure.strerror}") from None
        start = describe(fd, path, os.O_PATH)
        start.removed = not path
        self._ways.update(lineage(path))
        with contextlib.suppress(OSError):
            fd = os.dup(fd)
            for folder in list(lineage(path))[:-1]:
                self.tree.anchors[folder] = fd
                fd = os.open(b"..", os.O_PATH, dir_fd=fd)
            os.close(fd)
        return start

    def _trace(self, typed: bytes, way: set[bytes]) -> Place:
        """Resolve one of the operator's paths, and note each name on the way to it."""
        if not typed:
            return Place(b"", error(errno.ENOENT))
        seen: list[bytes] = []

        def note(path: bytes) -> bool:
            seen.append(path)
            return True

        place = self.tree.resolve(self.start, typed, Follow.ALWAYS, note)
        if seen and seen[-1] == place.path:
            seen.pop()
        way.update(seen, list(lineage(place.path))[1:])
        return place

    def _find_granted(self, label: str, typed: bytes, *, may_be_new: bool) -> Place:
        place = self._trace(typed, self._ways)
        try:
            if isinstance(place.failure, Refused):
                raise OSError(errno.EACCES, "a process's folder cannot be granted")
            if place.failure or place.status or not may_be_new:
                self.find(place, Refusal.READ)
            if not place.path:
                raise error(errno.ENOENT)
        except OSError as failure:
            shown = typed.decode(errors="replace")
            raise Failure(f"{label}{shown}: {failure.strerror}") from None
        return place

    def _grant_socket(self, flag: str, typed: bytes, names: set[bytes]) -> None:
        if typed.startswith(UNIX_PREFIX):
            path = typed.removeprefix(UNIX_PREFIX)
            place = self._find_granted(f"{flag} unix:", path, may_be_new=True)
            self._ways.add(place.path)
            names.add(place.path)

    def _grant(self, flag: str, typed: bytes, *, write: bool) -> None:
        place = self._find_granted(f"{flag} ", typed, may_be_new=write)
        self.readable.add(place.path)
        if write:
            self.writable.add(place.path)
            if place.status is None or stat.S_ISREG(place.status.st_mode):
                self.loose.add(place.path)

    def _pin(self, typed: bytes, paths: set[bytes], files: set[tuple[int, int]]) -> None:
        place = self._trace(typed, self._pinned)
        if place.path:
            paths.add(place.path)
            self._pinned.add(place.path)
        if place.path and place.status:
            # Held open for good, so that no other file takes its inode number.
            files.add(identity(os.fstat(self.tree.open(place.path))))

    def _hide_barred_start(self) -> None:
        """Walks from the starting folder never enter those above it, so judge these now."""
        for folder in lineage(self.start.path):
            with contextlib.suppress(OSError):
                barred = identity(self.tree.look(folder)) in self.tree.barred
                if barred or self.tree.is_process_folder(folder):
                    self._hidden.add(folder)

    def _place_anchors(self) -> None:
        """Anchor each grant, but keep no anchor that the program could move."""
        anchors = self.tree.anchors
        for path in self.readable:
            is_folder = path not in self.loose and stat.S_ISDIR(self.tree.look(path).st_mode)
            folder = path if is_folder else parent(path)
            if folder not in anchors:
                anchors[folder] = self.tree.open(folder)
        for folder in [folder for folder in anchors if self._is_movable(folder)]:
            os.close(anchors.pop(folder))

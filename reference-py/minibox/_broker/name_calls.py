"""The OS calls that make, remove and move names.

Each holds the folder, and hands Linux one name in it. None of these calls follows a link there.
As on Linux, a name that is taken or missing is reported before a lack of rights.
"""

import errno
import stat

from .._abi.channel import Refusal
from .errors import error
from .kernel import AT_SYMLINK_FOLLOW, RENAME_EXCHANGE, RENAME_NOREPLACE
from .path_calls import check_flags, refuse_set_id
from .session import Session
from .tree import Descriptor, Place, identity, parent

_RMDIR_ERRORS = {b".": errno.EINVAL, b"..": errno.ENOTEMPTY}


def _reach_name(session: Session, place: Place, need: Refusal, nameless: int) -> None:
    """Raise unless the path ends in a name. `nameless` is the errno for `.`, `..` and `/`."""
    session.grants.reach(place, need)
    if not place.last:
        raise error(errno.ENOENT)
    if place.last in (b".", b"..", b"/"):
        raise error(nameless)


def _check_new(session: Session, place: Place, need: Refusal) -> None:
    _reach_name(session, place, need, errno.EEXIST)
    if place.status:
        raise error(errno.EEXIST)
    session.grants.allow(place, need)


def _check_old(session: Session, place: Place, nameless: int) -> None:
    _reach_name(session, place, Refusal.WRITE, nameless)
    if place.status is None:
        raise error(errno.ENOENT)
    session.grants.allow_removal(place, Refusal.WRITE)


def _folder(session: Session, place: Place) -> Descriptor:
    return Descriptor(session.tree.open(parent(place.path)))


def _name(place: Place) -> bytes:
    """With its slash, so that Linux applies its own rules to that."""
    return place.last + b"/" if place.slash else place.last


def mkdir(session: Session, place: Place, mode: int) -> None:
    _check_new(session, place, Refusal.WRITE)
    with _folder(session, place) as folder:
        session.linux.mkdir(folder, _name(place), stat.S_IMODE(mode))


def mkfifo(session: Session, place: Place, mode: int) -> None:
    _check_new(session, place, Refusal.WRITE)
    refuse_set_id(stat.S_IMODE(mode))
    with _folder(session, place) as folder:
        session.linux.mkfifo(folder, _name(place), stat.S_IMODE(mode))


def symlink(session: Session, place: Place, target: bytes) -> None:
    if not target:
        raise error(errno.ENOENT)
    _check_new(session, place, Refusal.WRITE)
    session.grants.allow_arrival(place, stat.S_IFLNK)
    with _folder(session, place) as folder:
        session.linux.symlink(target, folder, _name(place))


def link(session: Session, place: Place, new: Place, flags: int) -> None:
    check_flags(flags, AT_SYMLINK_FOLLOW)
    session.grants.find(place, Refusal.WRITE)
    _check_new(session, new, Refusal.WRITE_NEW)
    session.grants.allow(place, Refusal.WRITE)  # The new name would make the file writable.
    with session.tree.hold(place) as fd, _folder(session, new) as folder:
        mode = session.tree.status(fd).st_mode
        refuse_set_id(mode)
        session.grants.allow_arrival(new, mode)
        session.linux.link(fd, folder, _name(new))


def unlink(session: Session, place: Place) -> None:
    if not session.grants.is_own_socket(place):
        _check_old(session, place, errno.EISDIR)
    with _folder(session, place) as folder:
        session.linux.unlink(folder, _name(place))
    session.handles.note_removal(place.path)


def rmdir(session: Session, place: Place) -> None:
    _check_old(session, place, _RMDIR_ERRORS.get(place.last, errno.EBUSY))
    with _folder(session, place) as folder:
        session.linux.rmdir(folder, _name(place))
    session.handles.note_removal(place.path)


def rename(session: Session, old: Place, new: Place, flags: int) -> None:
    if flags not in (0, RENAME_NOREPLACE, RENAME_EXCHANGE):
        raise error(errno.EINVAL)
    session.grants.reach(old, Refusal.WRITE)
    session.grants.reach(new, Refusal.WRITE_NEW)
    _reach_name(session, old, Refusal.WRITE, errno.EBUSY)
    taken = errno.EEXIST if flags == RENAME_NOREPLACE else errno.EBUSY
    _reach_name(session, new, Refusal.WRITE_NEW, taken)
    if old.status is None or (flags == RENAME_EXCHANGE and new.status is None):
        raise error(errno.ENOENT)
    session.grants.allow_removal(old, Refusal.WRITE)
    session.grants.allow_removal(new, Refusal.WRITE_NEW)
    session.grants.allow_arrival(new, old.status.st_mode)
    if flags == RENAME_EXCHANGE and new.status:
        session.grants.allow_arrival(old, new.status.st_mode)

    with _folder(session, old) as folder, _folder(session, new) as new_folder:
        session.linux.rename(folder, _name(old), new_folder, _name(new), flags)

    if new.status and identity(new.status) == identity(old.status):
        return  # Two names of one file: Linux leaves both.
    if flags == RENAME_EXCHANGE:
        session.handles.note_moves((old.path, new.path), (new.path, old.path))
    else:
        session.handles.note_removal(new.path)
        session.handles.note_moves((old.path, new.path))

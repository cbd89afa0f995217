"""Linux's rules on who may do what, for deeds that Linux is not asked to do until the commit.

Where a node's mode and owner are still the host's, Linux is asked all the same, so access control
lists and read-only mounts count.
"""

import ctypes
import errno
import os
import stat
import struct

from .._broker.errors import error
from .._broker.kernel import AT_EACCESS, AT_EMPTY_PATH, U32, statfs, system_call
from .nodes import Node, Nodes, Rights

_STATX_SIZE, _STATX_MNT_ID, _MOUNT = 256, 0x1000, struct.Struct("<144xQ")
_ANY_EXECUTE = 0o111


class Caller:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.uid, self.gid = os.geteuid(), os.getegid()
        self._groups = {self.gid, *os.getgroups()}

    def rights(self, node: Node) -> Rights:
        return node.rights or Rights(node.first.st_mode, node.first.st_uid, node.first.st_gid)

    def owns(self, node: Node) -> bool:
        return self.uid in (0, self.rights(node).uid)

    def is_in(self, gid: int) -> bool:
        return self.uid == 0 or gid in self._groups

    def require(self, node: Node, access: int, flags: int = AT_EACCESS) -> None:
        if node.rights is None:
            with self._nodes.hold(node) as fd:
                system_call("faccessat2", fd, b"", access, flags | AT_EMPTY_PATH)
            return
        mode, uid, gid = node.rights
        if self.uid == 0:
            allowed = 0o7 if node.is_folder or mode & _ANY_EXECUTE else 0o6
        else:
            allowed = mode >> (6 if uid == self.uid else 3 if gid in self._groups else 0)
        if access & ~allowed:
            raise error(errno.EACCES)

    def require_writable_mount(self, node: Node) -> None:
        with self._nodes.hold(node.volume or node) as fd:
            if statfs(fd)[-1] & os.ST_RDONLY:
                raise error(errno.EROFS)

    def require_owner(self, node: Node) -> None:
        self.require_writable_mount(node)
        if not self.owns(node):
            raise error(errno.EPERM)

    def require_creation(self, folder: Node) -> None:
        if folder.is_removed:
            raise error(errno.ENOENT)
        self.require(folder, os.W_OK | os.X_OK)

    def require_removal(self, folder: Node, node: Node) -> None:
        self.require(folder, os.W_OK | os.X_OK)
        if self.rights(folder).mode & stat.S_ISVTX and not (self.owns(node) or self.owns(folder)):
            raise error(errno.EPERM)

    def require_link(self, node: Node) -> None:
        """As `fs.protected_hardlinks`."""
        if self.owns(node):
            return
        try:
            self.require(node, os.R_OK | os.W_OK)
        except PermissionError:
            raise error(errno.EPERM) from None
        if not node.is_file:
            raise error(errno.EPERM)

    def mount(self, node: Node) -> int:
        answer = ctypes.create_string_buffer(_STATX_SIZE)
        with self._nodes.hold(node.volume or node) as fd:
            system_call("statx", fd, b"", AT_EMPTY_PATH, _STATX_MNT_ID, answer)
        return int(_MOUNT.unpack_from(answer.raw)[0])

    def for_new(self, folder: Node, mode: int) -> Rights:
        above = self.rights(folder)
        inherits = above.mode & stat.S_ISGID
        if stat.S_ISDIR(mode):
            mode = mode & ~(stat.S_ISUID | stat.S_ISGID) | inherits
        return Rights(mode, self.uid, above.gid if inherits else self.gid)

    def after_chmod(self, node: Node, mode: int) -> Rights:
        self.require_owner(node)
        old = self.rights(node)
        if not self.is_in(old.gid):
            mode &= ~stat.S_ISGID
        return old._replace(mode=stat.S_IFMT(old.mode) | mode)

    def after_chown(self, node: Node, uid: int, gid: int) -> Rights:
        self.require_writable_mount(node)
        old = self.rights(node)
        new = Rights(old.mode, old.uid if uid == U32 else uid, old.gid if gid == U32 else gid)
        if not node.is_folder:
            lost = stat.S_ISUID | (stat.S_ISGID if old.mode & stat.S_IXGRP else 0)
            new = new._replace(mode=old.mode & ~lost)
        if (uid, gid, new.mode) != (U32, U32, old.mode) and self.uid != 0:
            regroups = new.gid != old.gid and not self.is_in(new.gid)
            if not self.owns(node) or new.uid != old.uid or regroups:
                raise error(errno.EPERM)
        return new

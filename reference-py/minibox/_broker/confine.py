"""The second line of defence: what still holds if the broker's own checks are wrong.

Landlock limits which files and TCP ports can be used, and seccomp which system calls can be made.
Each is used if the kernel has it. A kernel that has one and then refuses the rules is a failure.
"""

import ctypes
import errno
import os
import stat
import struct
import termios

from .._abi.sockets import OPTION_LEVEL_SHIFT, SocketOption
from .addresses import ANY_PORT
from .errors import Failure
from .grants import Grants
from .kernel import NUMBERS, system_call
from .linux import SOCKET_FLAGS
from .network import SOCKET_KINDS, Network
from .tree import Descriptor, parent

# Landlock's rights to files, from <linux/landlock.h>.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_CHAR, _MAKE_BLOCK, _REFER, _TRUNCATE = 1 << 6, 1 << 11, 1 << 13, 1 << 14
_REMOVE_FILE, _MAKE_SOCKET = 1 << 5, 1 << 9
_FILE_RIGHTS = _READ_FILE | _WRITE_FILE | _TRUNCATE
_BIND_TCP, _CONNECT_TCP, _ABSTRACT_SOCKETS = 1 << 0, 1 << 1, 1 << 0
_ASK_VERSION, _PATH_BENEATH, _PORT = 1, 1, 2

# Classic BPF and seccomp, from <linux/filter.h> and <linux/seccomp.h>.
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X86_64, _ALLOW, _DENY = 0xC000003E, 0x7FFF0000, 0x00050000 | errno.EPERM
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER = 22, 38, 2

_SET_UP_ONLY = ("prctl", "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self")
_BY_ARGUMENTS = ("ioctl", "socket", "setsockopt", "tgkill")
_NETWORKING = ("bind", "listen", "connect", "sendto")
_QUERIES = (termios.TCGETS, termios.TIOCGWINSZ, termios.FIONREAD)

_Line = tuple[int, int, int, int]


def confine(grants: Grants, network: Network | None = None) -> None:
    """Without a network, or with one that grants nothing, no socket can get an address."""
    try:
        system_call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        # The first version forbids every move between folders.
        if (version := landlock_version()) >= 2:
            _restrict_access(grants, _ports(network) if version >= 4 else {}, version)
        if has_seccomp():
            _restrict_calls(network is not None and network.grants_any)
    except OSError as failure:
        raise Failure(f"the broker cannot confine itself: {failure.strerror}") from None


def landlock_version() -> int:
    try:
        return system_call("landlock_create_ruleset", 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def has_seccomp() -> bool:
    """A kernel with filters finds fault with the null pointer, and one without with the mode."""
    try:
        system_call("prctl", _PR_SET_SECCOMP, _FILTER, 0, 0, 0)
    except OSError as failure:
        return failure.errno == errno.EFAULT
    return False


def _ports(network: Network | None) -> dict[int, set[int]]:
    """The ports of each TCP right, but for a right that is granted on any port."""
    listen, connect = (network.listen, network.connect) if network else ((), ())
    # A client may have Linux pick its own port.
    ports = {
        _BIND_TCP: {grant.port for grant in listen} | ({0} if connect else set()),
        _CONNECT_TCP: {grant.port for grant in connect},
    }
    return {right: numbers for right, numbers in ports.items() if ANY_PORT not in numbers}


def _allow_path(ruleset: int, grants: Grants, path: bytes, rights: int) -> None:
    with Descriptor(grants.tree.open(path)) as fd:
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= _FILE_RIGHTS
        system_call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("<Qi", rights, fd), 0)


def _restrict_access(grants: Grants, ports: dict[int, set[int]], version: int) -> None:
    handled = ((_TRUNCATE if version >= 3 else _REFER) << 1) - 1
    writing = handled & ~(_EXECUTE | _MAKE_CHAR | _MAKE_BLOCK)
    attributes = struct.pack("<3Q", handled, sum(ports), _ABSTRACT_SOCKETS if version >= 6 else 0)
    ruleset = system_call("landlock_create_ruleset", attributes, len(attributes), 0)
    with Descriptor(ruleset):
        # Landlock knows files, not names: making a name is a right on its folder.
        for path in grants.readable:
            rights = writing if path in grants.writable else _READ_FILE | _READ_DIR
            _allow_path(ruleset, grants, parent(path) if path in grants.loose else path, rights)
        if grants.staging is not None:
            rule = struct.pack("<Qi", writing, grants.staging)
            system_call("landlock_add_rule", ruleset, _PATH_BENEATH, rule, 0)
        for path in grants.listened:
            _allow_path(ruleset, grants, parent(path), _MAKE_SOCKET | _REMOVE_FILE)
        for right, numbers in ports.items():
            for port in numbers:
                system_call("landlock_add_rule", ruleset, _PORT, struct.pack("<QQ", right, port), 0)
        system_call("landlock_restrict_self", ruleset, 0)


def _allow(name: str, *arguments: int | None) -> list[_Line]:
    """Allow a call whose first arguments are these; None stands for any."""
    tests = [(_NUMBER_AT, NUMBERS[name])]
    tests += [
        (_ARGUMENTS_AT + 8 * n, value) for n, value in enumerate(arguments) if value is not None
    ]
    lines = [(_RETURN, 0, 0, _ALLOW)]
    for offset, value in reversed(tests):
        lines = [(_LOAD, 0, 0, offset), (_IF_EQUAL, 0, len(lines), value), *lines]
    return lines


def _restrict_calls(networking: bool) -> None:
    barred = (*_SET_UP_ONLY, *_BY_ARGUMENTS, *(() if networking else _NETWORKING))
    rules = [_allow(name) for name in NUMBERS if name not in barred]
    # The emulated CPU recovers from Unicorn's abort(), which sends a signal to its own process.
    rules += [_allow("tgkill", os.getpid())]
    rules += [_allow("ioctl", None, request) for request in _QUERIES]
    rules += [_allow("socket", family, kind | SOCKET_FLAGS, 0) for family, kind in SOCKET_KINDS]
    rules += [
        _allow("setsockopt", None, *divmod(option, 1 << OPTION_LEVEL_SHIFT))
        for option in SocketOption
    ]
    lines = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, _X86_64),
        (_RETURN, 0, 0, _DENY),
        *(line for rule in rules for line in rule),
        (_RETURN, 0, 0, _DENY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("<HBBI", *line) for line in lines))
    program = struct.pack("<H6xQ", len(lines), ctypes.addressof(code))
    system_call("prctl", _PR_SET_SECCOMP, _FILTER, program, 0, 0)

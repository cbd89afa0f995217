"""The system calls that the `os` module lacks, and C's view of a 64-bit word."""

import ctypes
import errno
import struct

from .errors import error

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_EACCESS = 0x200
AT_SYMLINK_FOLLOW = 0x400
AT_EMPTY_PATH = 0x1000
RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2

U32 = (1 << 32) - 1
U64 = (1 << 64) - 1

# The x86-64 numbers of the calls that are made here by number, or that seccomp must allow.
# fmt: off
NUMBERS = {
    "read": 0, "write": 1, "close": 3, "fstat": 5, "poll": 7, "lseek": 8, "mmap": 9,
    "mprotect": 10, "munmap": 11, "brk": 12, "rt_sigaction": 13, "rt_sigprocmask": 14,
    "rt_sigreturn": 15, "ioctl": 16, "pread64": 17, "pwrite64": 18, "writev": 20,
    "sched_yield": 24, "mremap": 25, "madvise": 28, "dup2": 33, "getpid": 39, "socket": 41,
    "connect": 42, "sendto": 44, "recvfrom": 45, "shutdown": 48, "bind": 49, "listen": 50,
    "getsockname": 51, "getpeername": 52, "setsockopt": 54, "getsockopt": 55, "exit": 60,
    "fcntl": 72, "flock": 73, "fsync": 74, "fdatasync": 75, "truncate": 76, "ftruncate": 77,
    "chmod": 90, "gettimeofday": 96, "sigaltstack": 131, "fstatfs": 138, "prctl": 157,
    "gettid": 186, "futex": 202, "getdents64": 217, "restart_syscall": 219, "clock_gettime": 228,
    "exit_group": 231, "tgkill": 234, "openat": 257, "mkdirat": 258, "mknodat": 259,
    "fchownat": 260, "newfstatat": 262, "unlinkat": 263, "linkat": 265, "symlinkat": 266,
    "readlinkat": 267, "ppoll": 271, "utimensat": 280, "fallocate": 285, "accept4": 288,
    "dup3": 292, "renameat2": 316, "getrandom": 318, "statx": 332, "openat2": 437,
    "faccessat2": 439, "landlock_create_ruleset": 444, "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
# fmt: on

_STATFS = struct.Struct("<11Q32x")
_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
# As `void *`, ctypes takes integers, bytes and arrays alike, and widens each to a whole register.
_syscall.argtypes = [ctypes.c_void_p] * 7
_SPARE_WORDS = (0,) * 6


def signed(word: int, bits: int = 64) -> int:
    """The low bits of a word, as a two's complement number."""
    half = 1 << bits - 1
    return (word + half) % (2 * half) - half


def system_call(name: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char]) -> int:
    """Make a call, again if a signal interrupts it. Bytes are passed by address, terminated."""
    while (result := _syscall(NUMBERS[name], *arguments, *_SPARE_WORDS[len(arguments) :])) == -1:
        if ctypes.get_errno() != errno.EINTR:
            raise error(ctypes.get_errno())
    return int(result)


def statfs(fd: int) -> tuple[int, ...]:
    """The fields of `struct statfs`, the type first."""
    answer = ctypes.create_string_buffer(_STATFS.size)
    system_call("fstatfs", fd, answer)
    return _STATFS.unpack(answer.raw)


def path_of(fd: int) -> bytes:
    """A path that leads to exactly this file, for the calls that take no `O_PATH` descriptor."""
    return b"/proc/self/fd/%d" % fd

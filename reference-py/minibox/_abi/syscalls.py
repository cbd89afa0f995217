"""The Linux system calls that the service runtime serves. Any other gives `ENOSYS`.

A call is full if a program cannot tell it from Linux's, the grants aside, and partial if it differs
as noted.
"""

from typing import NamedTuple


class Row(NamedTuple):
    names: str
    differences: str = ""
    """Empty if the calls are full."""
    handler: str = ""
    """The runtime's `SYSCALL` that serves all of them, if not each its own."""
    absent: bool = False
    """The handler only refuses."""


_NO_ATTRIBUTES = "No file has extended attributes: `EOPNOTSUPP`."
_SAME_IDS = "Ids cannot be changed: `EPERM`, for root too."
_MOST_WATCHED = "At most 10,922 of the OS's files in one wait."
_ONE_PROCESS = "A box holds one process: `ENOSYS`, and the user is told."

FAMILIES: dict[str, tuple[Row, ...]] = {
    "Memory": (
        Row("munmap brk madvise mincore msync"),
        Row(
            "mmap mprotect",
            "Only measured code can be executable, and never while writable: `EACCES`. A shared "
            "mapping of a file reaches other processes late. There are no huge pages.",
        ),
        Row("mremap", "It cannot make a second view of a shared mapping."),
        Row("mlock mlock2 munlock mlockall munlockall", "`MCL_FUTURE` marks nothing."),
    ),
    "Files": (
        Row("open openat creat umask chdir fchdir getcwd close close_range dup dup2 dup3 flock"),
        Row("read pread64 readv preadv preadv2 write pwrite64 writev pwritev pwritev2"),
        Row("sendfile copy_file_range lseek getdents getdents64 truncate ftruncate fallocate"),
        Row("fsync fdatasync sync_file_range fadvise64 readahead"),
        Row("stat lstat fstat newfstatat statfs fstatfs"),
        Row("access faccessat faccessat2 readlink readlinkat"),
        Row("mkdir mkdirat rmdir unlink unlinkat rename renameat link linkat symlink symlinkat"),
        Row("chown lchown fchown fchownat utime utimes futimesat utimensat"),
        Row("chmod fchmod fchmodat fchmodat2", "Set-id bits on a file give `EACCES`."),
        Row("mknod mknodat", "Only regular files and FIFOs."),
        Row("renameat2", "No `RENAME_WHITEOUT`."),
        Row("statx", "Only the fields of `stat`."),
        Row("fcntl", "No leases, owners or notifications. Deadlocks are not detected."),
        Row("ioctl", "Only the generic requests, `TCGETS` and `TIOCGWINSZ`; more on the console."),
        Row("sync syncfs", "Only files that the program has open are synced."),
        Row("getxattr setxattr listxattr removexattr", _NO_ATTRIBUTES, "getxattr"),
        Row("lgetxattr lsetxattr llistxattr lremovexattr", _NO_ATTRIBUTES, "lgetxattr"),
        Row("fgetxattr fsetxattr flistxattr fremovexattr", _NO_ATTRIBUTES, "fgetxattr"),
    ),
    "Waiting and events": (
        Row("pipe pipe2 eventfd eventfd2 timerfd_create timerfd_gettime"),
        Row("epoll_create epoll_create1"),
        Row("poll ppoll select pselect6", _MOST_WATCHED),
        Row(
            "epoll_ctl epoll_wait epoll_pwait epoll_pwait2",
            f"{_MOST_WATCHED} Their edges are [approximate](../network.md#waiting).",
        ),
        Row("timerfd_settime", "`TFD_TIMER_CANCEL_ON_SET` cancels nothing."),
        Row("splice", "One end must be a pipe that the program made."),
    ),
    "Sockets": (
        Row("listen accept accept4 connect shutdown getsockname getpeername"),
        Row("socket", "Only TCP, UDP and Unix sockets."),
        Row("socketpair", "Its ends cannot be bound or connected anew."),
        Row("bind", "No abstract Unix names."),
        Row("setsockopt getsockopt", "Only [the listed options](../network.md#options)."),
        Row(
            "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg",
            "A datagram holds at most 120 KiB. The only control message is `SCM_RIGHTS`, within a "
            "socket pair. `MSG_PEEK` ignores `MSG_WAITALL`, and TCP ignores `MSG_TRUNC`.",
        ),
    ),
    "Threads": (
        Row("exit gettid set_tid_address set_robust_list get_robust_list sched_yield"),
        Row("sched_get_priority_min sched_get_priority_max sched_rr_get_interval"),
        Row("clone clone3", f"Only for threads. {_ONE_PROCESS}"),
        Row("futex", "No `FUTEX_WAIT_REQUEUE_PI`. Waiters are this process's alone."),
        Row("arch_prctl", "Only the bases of FS and GS."),
        Row("sched_getaffinity sched_setaffinity getcpu membarrier", "There is one CPU."),
        Row(
            "sched_getscheduler sched_setscheduler sched_getparam sched_setparam getpriority "
            "setpriority",
            "The settings are kept, but all threads get equal turns.",
        ),
    ),
    "Signals": (
        Row("rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigtimedwait"),
        Row("rt_sigreturn sigaltstack pause"),
        Row(
            "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo",
            "They reach only this process, and the signals that would stop it do nothing.",
        ),
    ),
    "Time": (
        Row("clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep"),
        Row("alarm setitimer getitimer"),
        Row("timer_create timer_settime timer_gettime timer_getoverrun timer_delete"),
        Row("times getrusage", "All CPU time is user time, and includes OS calls but `wait`."),
    ),
    "The process": (
        Row("exit_group getpid getppid getpgid setpgid getrandom"),
        Row("getpgrp", handler="getpid"),
        Row("getsid", handler="getpgid"),
        Row("wait4 waitid", handler="wait4"),
        Row("getuid geteuid getgid getegid getresuid getresgid getgroups"),
        Row("setuid setgid setreuid setregid setresuid setresgid", _SAME_IDS),
        Row("setfsuid", "It changes nothing.", "geteuid"),
        Row("setfsgid", "It changes nothing.", "getegid"),
        Row(
            "getrlimit setrlimit prlimit64",
            "The limits start as the box's own, and those on the stack and on locked memory are "
            "not enforced.",
        ),
        Row("uname sysinfo", "They describe the box, not the host."),
        Row("personality", "Only `ADDR_NO_RANDOMIZE`, which always holds."),
        Row("prctl", "Only names, and the dumpable, no-new-privileges and like settings."),
        Row("fork vfork execve execveat", _ONE_PROCESS, "fork", absent=True),
        Row(
            "setsid setgroups chroot pivot_root mount umount2 swapon swapoff reboot sethostname "
            "setdomainname settimeofday clock_settime acct iopl ioperm ptrace syslog init_module "
            "finit_module delete_module",
            "`EPERM`, for root too.",
            "forbidden",
            absent=True,
        ),
    ),
}

ROWS = {name: row for rows in FAMILIES.values() for row in rows for name in row.names.split()}


def support(name: str) -> str:
    """Return "full", "partial" or "absent"."""
    if name not in ROWS or ROWS[name].absent:
        return "absent"
    return "partial" if ROWS[name].differences else "full"

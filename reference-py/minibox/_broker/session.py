"""All that the handlers of one run share."""

import os
import resource
import signal
from collections.abc import Callable
from typing import Protocol

from .._abi.osrecords import GROUPS, HANDLES, OUTSIDE_SIGNALS, STREAMS, Opened, Start
from .channel import Channel
from .grants import Grants
from .handles import Handles, describe_stream
from .linux import Linux
from .network import Network
from .options import Options


class Memory(Protocol):
    def donate(self, pages: int) -> None: ...

    def reclaim(self) -> None: ...

    def patch(self, address: int, data: bytes) -> None: ...


class Session:
    """Making one takes over the process: its streams, umask, signals and limits."""

    def __init__(
        self,
        options: Options,
        channel: Channel,
        linux: Linux,
        memory: Memory,
        unpinned: bytes = b"",
    ) -> None:
        self.options = options
        self.channel = channel
        self.linux = linux
        self.memory = memory
        self.unpinned = unpinned

        # The program is told of these by errno.
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        # A terminal sends these to the launcher too, which passes them on.
        for number in signal.valid_signals():
            if OUTSIDE_SIGNALS >> number - 1 & 1:
                signal.signal(number, signal.SIG_IGN)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * HANDLES)), hard))

        streams = [None if fd == channel.fd else describe_stream(fd) for fd in range(STREAMS)]
        plug_streams()
        self.grants = Grants(options)
        self.tree = self.grants.tree
        self.network = Network(options, self.grants)
        self.handles = Handles([*streams, self.grants.start])

        groups = tuple(os.getgroups()[:GROUPS])
        host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        is_watched = options.ask or options.trace or options.debugger or options.staging
        self.start = Start(
            uid=os.getuid(),
            euid=os.geteuid(),
            gid=os.getgid(),
            egid=os.getegid(),
            umask=os.umask(0),
            group_count=len(groups),
            groups=groups,
            memory_limit=options.memory,
            reserve_limit=max(options.memory, host_memory),
            streams=tuple(stream.opened if stream else Opened() for stream in streams),
            nonce_size=len(options.nonce),
            nonce=options.nonce,
            takes_held_writes=not is_watched,
            limits_file_size=resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY,
        )

        self.conclude: Callable[[], None] = lambda: None
        """To be called when the last call has been served."""
        if options.staging:
            from .._transaction.overlay import Overlay

            self.conclude = Overlay(self, options.staging).conclude


def plug_streams() -> None:
    """Fill closed standard descriptors, so that no stray message lands in a program's file."""
    while (fd := os.open(b"/", os.O_PATH)) < STREAMS:
        pass
    os.close(fd)

"""What `--gdb` does before the box starts."""

import contextlib
import sys
from collections.abc import Iterator

from .._errors import MiniBoxError
from .._launch.settings import Settings
from .._text import quoted
from .link import Link, accept
from .stub import Stub


@contextlib.contextmanager
def attached(settings: Settings, backend: str, program: bytes) -> Iterator[Stub]:
    if not settings.debug:
        raise MiniBoxError("--gdb needs --debug, which changes the identity")
    if backend not in ("auto", "model", "kvm"):
        raise MiniBoxError(f"--gdb needs model or kvm: {backend} lets no breakpoint into the code")
    if settings.dedicated_core:
        raise MiniBoxError("--gdb does not go with --dedicated-core")

    def tell(target: str) -> None:
        command = f"gdb {quoted(program)} -ex {quoted(f'target remote {target}')}"
        print(f"minibox: waiting for: {command}", file=sys.stderr, flush=True)

    with contextlib.closing(Link(accept(str(settings.gdb), tell))) as link:
        yield Stub(link)

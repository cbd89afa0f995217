"""This process as the module's RE, on `kvm` and `native`, by the host library's own code."""

import ctypes
import functools
from ctypes import c_bool, c_char_p, c_int, c_uint32, c_uint64, c_void_p

from .._abi.module import LinkAction, LinkAnswer, LinkRequest
from .._abi.monitor import DIGEST_SIZE, PAGE_SIZE
from .._backends.child import memory_file
from .._errors import MiniBoxError
from .._folders import native_part
from .._text import shown
from .link import Answer, Loading

_FUNCTIONS = {
    "error": (c_char_p,),
    "link_native_expected": (c_bool,),
    "link_open": (c_void_p, c_char_p, c_char_p, c_int, c_uint32, c_uint64, c_char_p),
    "link_buffer": (c_void_p, c_void_p),
    "link_ask": (c_bool, c_void_p, c_char_p, c_char_p),
    "link_close": (None, c_void_p),
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(native_part("module/link.so")))
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(library, f"minibox_{name}")
        function.restype, function.argtypes = result, parameters
    return library


def _failure() -> MiniBoxError:
    return MiniBoxError(shown(_library().minibox_error()))


def native_expected() -> bool:
    """Whether this Linux looks as if it ran under a monitor."""
    return bool(_library().minibox_link_native_expected())


class LocalLink:
    def __init__(self, backend: str, loading: Loading) -> None:
        pages = loading.file.interface.buffer_pages
        identity = ctypes.create_string_buffer(DIGEST_SIZE)
        with memory_file(bytes(loading.file.image.contents)) as image:
            self._link = _library().minibox_link_open(
                backend.encode(), bytes(loading.state), image, pages, loading.memory, identity
            )
        if not self._link:
            raise _failure()
        self.identity = identity.raw
        address = _library().minibox_link_buffer(self._link)
        self._buffer = memoryview((ctypes.c_char * (pages * PAGE_SIZE)).from_address(address))
        self._buffer = self._buffer.cast("B")
        self._answer = ctypes.create_string_buffer(LinkAnswer.SIZE)

    def ask(self, action: LinkAction, argument: int = 0, data: bytes = b"") -> Answer:
        self._buffer[: len(data)] = data
        request = LinkRequest(action, 0, argument, len(data)).pack()
        if not _library().minibox_link_ask(self._link, request, self._answer):
            raise _failure()
        answer = LinkAnswer.unpack(self._answer.raw)
        return Answer(answer.status, answer.stop, answer.value, bytes(self._buffer[: answer.size]))

    def close(self) -> None:
        self._buffer.release()
        _library().minibox_link_close(self._link)

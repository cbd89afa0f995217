"""Modules: their files, what crosses their gates, and a host's link to a monitor elsewhere.

A module's file is an image. Its first region is at `MODULE_ADDRESS` and holds the `ModuleHeader`.

A message is a request or a reply. It has a 64-bit word for each value that goes its way, in the
order of the declaration: the integer, or the size of the bytes. Those bytes follow, unpadded.

An entry point's request comes by `receive`, and its reply goes by `finish`. A SuperCall is a
`call_out` whose first parameter is the request and whose second is room for the reply. Host
functions are numbered from 1 as declared, and a result other than zero says that one has failed.
"""

from .monitor import DIGEST_SIZE
from .schema import Constant, Described, Record, octets, u32, u64

MODULE_MAGIC = Constant(int.from_bytes(b"MiniBoxM", "little"), "Starts a `ModuleHeader`.")
MODULE_VERSION = Constant(1, "The format of a module, and of its messages.")

MODULE_ADDRESS = Constant(0x10_0000, "The `ModuleHeader`, read-only.")
MODULE_STACK = Constant(0x38_0000, "The lowest address of the stack. Nothing is mapped below it.")
MODULE_STACK_SIZE = Constant(256 << 10, "Bytes of stack.")
MODULE_CODE = Constant(0x40_0000, "The code, which starts with a `ModuleCode`. The data follow.")
MODULE_ENTRY_STRIDE = Constant(16, "The distance from one entry point to the next.")
MODULE_HEAP = Constant(1 << 30, "The heap, which is `MODULE_MEMORY_LIMIT` long.")

MODULE_MEMORY_DEFAULT = Constant(64 << 20, "What a module may hold, unless its host says.")
MODULE_MEMORY_LIMIT = Constant(1 << 30, "The most that a host can allow it.")
MODULE_SECONDS_DEFAULT = Constant(60, "How long it may run in one call, unless its host says.")
MODULE_MEMORY_CALL = Constant(0, "The SuperCall that asks for as many pages as its one integer.")


class ModuleHeader(Record):
    """What a host must know. The declaration follows, in its canonical form."""

    magic: int = u64("`MODULE_MAGIC`.")
    version: int = u32("`MODULE_VERSION`.")
    needs_root: int = u32("Not zero if the module uses the µTPM.")
    declaration_digest: bytes = octets(DIGEST_SIZE, "SHA-256 of the declaration.")
    declaration_size: int = u64()


class ModuleCode(Record):
    """What the linker tells the builder."""

    first_entry: int = u64()
    syscall_entry: int = u64()
    upcall_entry: int = u64()
    upcall_frame: int = u64()
    needs_root: int = u64()


class ModuleEnding(Described):
    """Why a module ended. It lies above the service runtime's `Ending`s."""

    FAULT = 128, "It faulted. The detail is the instruction, if that is in its code."
    STACK = 129, "It overflowed its stack."
    SYSTEM_CALL = 130, "It made a system call. The detail is the number."
    ABORT = 131, "It called `abort`, or an assertion or a check of its memory failed."
    BAD_ARGUMENT = 132, "The host gave an entry point a value outside its limits."
    BAD_REPLY = 133, "A host function's reply held a value outside its limits."
    BAD_BUFFER = 134, "The host's parameter buffer was too small."
    OWN_RESULT = 135, "An entry point returned a value outside its limits."
    OWN_ARGUMENT = 136, "It gave a host function a value outside its limits."


class ModuleExit(Record):
    """The value with which a module exits."""

    detail: int = u32("Unless it is said: 256 times a function's place, plus its value's.")
    ending: int = u32("A `ModuleEnding`, plus 256 times a fault's `Vector`.")


class LinkAction(Described):
    """What a host asks of the process that is its module's RE."""

    LOAD = 1, "The bytes are an image. The argument is the limit on its memory."
    START = 2, "The argument is the entry. The bytes go to the start of the buffer."
    RESUME = 3, "There are no bytes."
    REPLY = 4, "The bytes go to the start of the buffer."
    GIVE = 5, "Donate as many pages as the argument, or all that the limit leaves."


class LinkRequest(Record):
    """From the host, on a byte stream. Closing the stream destroys the module."""

    action: int = u32("A `LinkAction`. The first is `LOAD`, and no other.")
    buffer_pages: int = u32("Of `LOAD`: the size of the parameter buffer.")
    argument: int = u64()
    size: int = u64("How many bytes follow.")


LINK_FAILED = Constant(0xFFFF, "A status: the bytes are a line that says why the link has ended.")
LINK_LINE_SIZE = Constant(4096, "The most bytes in that line.")
LINK_PATIENCE_MS = Constant(50, "How long the RE resumes a module before it says `PREEMPTED`.")


class LinkAnswer(Record):
    """The answer to each request. `LOAD` brings the identity, and a stop what is in the buffer."""

    status: int = u32("The monitor's `Status`, or `LINK_FAILED`.")
    stop: int = u32()
    value: int = u64()
    size: int = u64("How many bytes follow.")

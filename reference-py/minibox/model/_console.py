"""The trusted console. `_abi/console.py` tells how an MIEE comes by it."""

from .._abi.console import BANNER, CONSOLE_CODE_SIZE, CONSOLE_NO_KEY, PLAIN
from .._abi.hypercalls import Status
from .._abi.monitor import Feature
from ._state import Greeting, Machine, Miee, refuse_if

_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
_UNDRAWN = b"*"


def _attend(machine: Machine, miee: Miee) -> Greeting:
    """Take the console or keep it, and go on with the banner and then the search for its code."""
    refuse_if(not machine.features & Feature.CONSOLE, Status.NO_CONSOLE)
    others = (other for other in machine.miees.values() if other is not miee)
    refuse_if(any(other.greeting for other in others), Status.CONSOLE_TAKEN)

    text = BANNER % (miee.identity.hex().encode(), _UNDRAWN * CONSOLE_CODE_SIZE)
    unshown, code, typed = miee.greeting or Greeting(text)
    while unshown and machine.console.room:
        byte, unshown = unshown[:1], unshown[1:]
        if byte == _UNDRAWN:
            byte = bytes([_LETTERS[machine.entropy(1)[0] % len(_LETTERS)]])
            code += byte
        machine.console.show(byte)
    if not unshown and typed != code:
        typed = (typed + machine.console.take())[-CONSOLE_CODE_SIZE:]
    miee.greeting = Greeting(unshown, code, typed)
    return miee.greeting


def console_put(machine: Machine, miee: Miee, byte: int) -> int:
    if not _attend(machine, miee).accepted or not machine.console.room:
        return 0
    machine.console.show(bytes([byte]) if byte in PLAIN else b"?")
    return 1


def console_get(machine: Machine, miee: Miee) -> int:
    key = machine.console.take() if _attend(machine, miee).accepted else b""
    return key[0] if key else CONSOLE_NO_KEY

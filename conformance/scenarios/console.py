"""The trusted console: who gets it, when bytes pass, and which."""

from minibox._abi.console import BANNER, CONSOLE_CODE_SIZE
from minibox._abi.monitor import DIGEST_SIZE, ConfigFlag

from .. import steps
from ..puppet.layout import Place
from .script import SCRATCH, Collection, Miee, Script

SCENARIOS = Collection("console")
scenario = SCENARIOS.scenario

BANNER_SIZE = len(BANNER % (bytes(2 * DIGEST_SIZE), bytes(CONSOLE_CODE_SIZE)))
_PASSWORD = b"pw\r"


def _get(miee: Miee, times: int, expect: str) -> None:
    for _ in range(times):
        miee.gate("console_get", expect=expect)


def _accept(miee: Miee) -> Miee:
    _get(miee, 1, "OK NO_KEY")
    miee.script.do(steps.Type(steps.Code(miee.name)))
    _get(miee, CONSOLE_CODE_SIZE, "NO_KEY")
    return miee


@scenario("attended", console=True)
def nothing_passes_before_the_code(script: Script) -> None:
    """Output waits, and keys are discarded one a call, until all of the code is typed in a row."""
    miee = script.puppet()
    script.do(steps.Type(_PASSWORD))
    for byte in _PASSWORD:
        miee.gate("console_put", byte)
    for first, end in ((0, 3), (1, 4), (0, 2), (2, 4)):
        script.do(steps.Type(steps.Code(miee.name, first, end)))
        script.do(steps.Type(b"."))
        _get(miee, end - first + 1, "NO_KEY")
    for first, end in ((0, 2), (2, 4)):
        script.do(steps.Type(steps.Code(miee.name, first, end)))
        _get(miee, 3, "NO_KEY")
    script.do(steps.Type(_PASSWORD))
    miee.gate("console_put", ord("!"))
    _get(miee, len(_PASSWORD), "KEY")
    _get(miee, 1, "NO_KEY")


@scenario("attended", console=True)
def only_plain_text_is_shown(script: Script) -> None:
    """No byte that could imitate a banner is shown. Every key is read as it is."""
    miee = _accept(script.puppet())
    for byte in (*range(0x22), *range(0x7D, 0x82), 0x9B, 0xFF, 0x141, 1 << 32 | 0x41):
        miee.gate("console_put", byte)
    script.do(steps.Type(b"\0\033\x9b\xff"))
    _get(miee, 4, "KEY")


@scenario("attended", console=True)
def keys_for_the_dead_reach_nobody(script: Script) -> None:
    """However the holder ends, the next gets neither its keys nor the use of its code."""
    holder = _accept(script.puppet())
    for number, ending in enumerate(("exit", "touch", "destroy", "fault")):
        heir = script.loaded().finalize(flags=ConfigFlag.DEBUG * (number % 2)).start()
        _get(heir, 1, "CONSOLE_TAKEN")
        script.do(steps.Type(steps.Code(holder.name)))
        script.do(steps.Type(_PASSWORD))
        if ending == "exit":
            holder.gate("exit", 0, expect="EXITED")
        elif ending == "touch":
            script.do(steps.Read(holder.page_of(SCRATCH)))
        elif ending == "destroy":
            holder.call("destroy")
        else:
            holder.jump(Place.INVALID, expect="UPCALL")
            holder.jump(Place.INVALID, expect="FAULTED")
        _get(heir, CONSOLE_CODE_SIZE + len(_PASSWORD), "NO_KEY")
        holder = _accept(heir)


@scenario("attended", console=True)
def a_slot_passes_nothing_on(script: Script) -> None:
    """The holder's successor in its slot is a stranger, and one that was refused frees nothing."""
    _accept(script.puppet()).call("destroy")
    successor, holder, rival = (script.puppet() for _ in range(3))
    _accept(holder)
    rival.gate("console_put", 0, expect="CONSOLE_TAKEN")
    rival.gate("exit", 0, expect="EXITED")
    _get(successor, 1, "CONSOLE_TAKEN")
    script.do(steps.Type(_PASSWORD))
    _get(holder, 1, "KEY")


@scenario("attended", "preempted", console=True)
def no_call_waits_for_the_device(script: Script) -> None:
    """A banner goes on where it stopped, and not even its code counts until it is whole."""
    miee = script.puppet()
    for room in (0, 1, 40, BANNER_SIZE - 42):
        script.do(steps.Type(room=room))
        miee.gate("console_put", ord("!"))
    for keys in (steps.Code(miee.name), _PASSWORD):
        script.do(steps.Type(keys, room=0))
    _get(miee, CONSOLE_CODE_SIZE + 1, "NO_KEY")
    script.do(steps.Type(room=2))
    for _ in range(CONSOLE_CODE_SIZE + 1):
        miee.gate("console_put", ord("!"))
    _get(miee, 1, "KEY")


@scenario("attended", console=True)
def after_a_restart(script: Script) -> None:
    """The console is free, and what was typed before is discarded."""
    _accept(script.puppet())
    script.do(steps.Type(_PASSWORD))
    script.do(steps.Restart())
    script.call("claim_token")
    _get(script.puppet(), len(_PASSWORD), "OK NO_KEY")

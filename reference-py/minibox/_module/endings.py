"""Why a module has ended, in words."""

from .._abi.hypercalls import Status
from .._abi.module import MODULE_STACK_SIZE, ModuleEnding, ModuleExit
from .._abi.monitor import Stop, Vector
from .._errors import BROKEN_CONTRACT, ModuleError
from .interface import Function, Interface, Value
from .link import Answer


def breach(culprit: str, function: Function, value: Value) -> ModuleError:
    line = f"the {culprit} broke the declaration of {function.name}: "
    return ModuleError(f"{line}{value.name} is outside its limits", BROKEN_CONTRACT)


def _named_breach(culprit: str, interface: Interface, detail: int) -> ModuleError:
    try:
        function = interface.functions[detail >> 8]
        return breach(culprit, function, function.values[detail & 0xFF])
    except IndexError:
        return ModuleError(f"the {culprit} broke the declaration", BROKEN_CONTRACT)


def _exit(interface: Interface, said: ModuleExit) -> ModuleError:
    vector, ending = divmod(said.ending, 256)
    match ending:
        case ModuleEnding.FAULT:
            kind = {each.value: each.doc for each in Vector}.get(vector, f"exception {vector}")
            place = f"at {said.detail:#x}" if said.detail else "outside its code"
            return ModuleError(f"the module faulted: {kind} {place}")
        case ModuleEnding.STACK:
            return ModuleError(f"the module overflowed its stack of {MODULE_STACK_SIZE >> 10} KiB")
        case ModuleEnding.SYSTEM_CALL:
            line = f"the module made system call {said.detail}, and can call only its host"
            return ModuleError(line)
        case ModuleEnding.ABORT:
            return ModuleError("the module aborted")
        case ModuleEnding.BAD_ARGUMENT | ModuleEnding.BAD_REPLY:
            return _named_breach("host", interface, said.detail)
        case ModuleEnding.BAD_BUFFER:
            return ModuleError("the host's buffer was too small for the module", BROKEN_CONTRACT)
        case ModuleEnding.OWN_RESULT | ModuleEnding.OWN_ARGUMENT:
            return _named_breach("module", interface, said.detail)
    return ModuleError("the module's runtime failed, or the module overwrote it")


def explain(interface: Interface, answer: Answer) -> ModuleError:
    """For an answer after which the module cannot go on."""
    if answer.status == Status.ENDED or answer.stop == Stop.KILLED:
        return ModuleError("the OS touched the module's memory", BROKEN_CONTRACT)
    if answer.status != Status.OK:
        name = {status.value: status.name for status in Status}.get(answer.status)
        return ModuleError(f"the monitor refused to run the module: {name or 'no known status'}")
    value = answer.value if answer.stop == Stop.EXITED else 0
    return _exit(interface, ModuleExit.unpack(value.to_bytes(ModuleExit.SIZE, "little")))

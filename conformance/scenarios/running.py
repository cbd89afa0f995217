"""Entries, exits, faults, ticks and time slices. Every step compares both sides' registers."""

from minibox._abi.monitor import (
    ADDRESS_MASK,
    FLAGS_FIXED,
    FLAGS_USER,
    GATE_ADDRESS,
    MIEE_END,
    PRIORITY_MAX,
    SLICE_UNIT_NS,
    TRAMPOLINE_ADDRESS,
    Registers,
)

from ..oracle import NEVER
from ..puppet.layout import PUPPET_CODE, PUPPET_DESK, TRAPS, Place
from ..puppet.simulated import FLAG_TRAP
from ..steps import Advance, Symbol
from ..wire import WINDOW_START
from .script import FRAME, FRAME_PAGE, HOLE, MARKER, SCRATCH, Collection, Miee, R, Script

SCENARIOS = Collection("running")
scenario = SCENARIOS.scenario


def _release(miee: Miee, cpu: int = 0) -> None:
    """End a `WAIT` by resuming with a larger buffer, and answer the call that this lets out."""
    miee.buffer = miee.script.region(3, miee.process)
    miee.enter("resume", "CALLED", cpu=cpu)
    miee.enter("reply", "DONE")


def _return_with(miee: Miee, rip: int, flags: int, expect: str) -> None:
    values = [*range(0x100, 0x110), rip, flags]
    miee.store(FRAME, Registers(*values).pack())
    miee.gate("upcall_return", expect=expect)


def _raise_each(script: Script, places: list[Place]) -> None:
    miee = script.puppet()
    for place in places:
        miee.faults(place, vector=TRAPS[place].name)


@scenario("entry", "scrubbed")
def first_entry(script: Script) -> None:
    """An MIEE starts with reset state, whatever flags, stack and vector state the OS has."""
    for process in range(3):
        miee = script.puppet(process=process)
        miee.load(SCRATCH, "ZEROS")
        for place in (Place.LOAD_FS, Place.LOAD_GS):
            miee.jump(place, PUPPET_CODE, expect="DATA")
        miee.start(expect="WRONG_STATE")


@scenario("scrubbed", "entry")
def taking_turns(script: Script) -> None:
    """Each MIEE keeps its own registers, vector state, FS and GS while others have the CPU."""
    miees = [script.puppet(process=process) for process in range(2)]
    for index, miee in enumerate(miees):
        miee.store(SCRATCH, MARKER)
        miee.gate("set_tls", SCRATCH + index, SCRATCH + 16 + index)
    for place in (Place.LOAD_FS, Place.LOAD_GS):
        for miee in miees:
            miee.jump(place, 7, expect="DATA")
    miees[0].gate("set_tls", ADDRESS_MASK, 0)
    miees[0].faults(Place.LOAD_FS, 1, "PROTECTION")


@scenario("scrubbed", "entry")
def changing_cpus(script: Script) -> None:
    """An MIEE's state follows it from one CPU to the other."""
    miee = script.loaded().finalize().start(cpu=1)
    miee.store(SCRATCH, MARKER)
    miee.gate("set_tls", SCRATCH, SCRATCH + 8, cpu=1)
    miee.jump(Place.LOAD_FS, expect="DATA")
    miee.jump(Place.LOAD_GS, expect="DATA", cpu=1)
    miee.jump(Place.WAIT, expect="PREEMPTED")
    _release(miee, cpu=1)


@scenario("scrubbed", "entry")
def exiting(script: Script) -> None:
    """Only the value crosses at an exit, and nothing enters the MIEE afterwards."""
    miee = script.puppet()
    miee.gate("exit", 0xFEDC_BA98_7654_3210, expect="EXITED")
    miee.start(expect="ENDED")
    miee.enter("resume", "ENDED")
    miee.enter("reply", "ENDED")
    miee.call("destroy")


@scenario("entry")
def system_calls(script: Script) -> None:
    """`syscall` leads to the measured entry with only RCX and R11 changed, also in the upcall."""
    miee = script.puppet()
    for _ in range(4):
        miee.jump(Place.SYSCALL, expect="SYSCALL_ENTRY")
    miee.jump(Place.INVALID, expect="UPCALL")
    miee.jump(Place.SYSCALL, expect="SYSCALL_ENTRY")


@scenario("entry")
def gate_returns(script: Script) -> None:
    """The gate returns to RCX, cut to a canonical address, whether the call succeeds or not."""
    miee = script.puppet()
    miee.gate(
        "set_alarm", 0, then=Place.LAST_ENTRY | ~ADDRESS_MASK % (1 << 64), expect="LAST_ENTRY"
    )
    miee.gate(0, then=Place.ENTRY | 1 << 47, expect="UNKNOWN_CALL ENTRY")
    miee.gate("set_alarm", 0, then=HOLE, expect="PAGE UPCALL")


@scenario("entry", "confined")
def exceptions(script: Script) -> None:
    """A fault enters the upcall with a frame of all registers, and the OS sees nothing of it."""
    _raise_each(script, [place for place in TRAPS if place <= Place.HALT])


@scenario("confined")
def privileged_instructions(script: Script) -> None:
    """Ports, control and debug registers, MSRs and software interrupts are out of reach."""
    _raise_each(script, [place for place in TRAPS if Place.HALT < place < Place.VMCALL])


@scenario("confined")
def hypercall_instructions(script: Script) -> None:
    """An MIEE cannot make the RE's hypercalls with the RE's instructions."""
    _raise_each(script, [Place.VMCALL, Place.VMMCALL])


@scenario("confined", "exclusive")
def foreign_addresses(script: Script) -> None:
    """An MIEE reaches neither its RE's addresses, nor a kernel's, nor the port's pages."""
    miee = script.puppet()
    for address in (0, HOLE, HOLE - 4, WINDOW_START, miee.buffer.address, 0xFFFF_FFFF_8100_0000):
        miee.faults(Place.LOAD, address)
    for address in (GATE_ADDRESS, TRAMPOLINE_ADDRESS, MIEE_END + 0x1000, ADDRESS_MASK - 7):
        miee.faults(Place.STORE, address)
    miee.faults(Place.STORE, HOLE - 4)
    miee.faults(Place.LOAD, 1 << 47, "PROTECTION")
    for address in (0, WINDOW_START):
        miee.faults(address)


@scenario("entry", "scrubbed")
def fatal_faults(script: Script) -> None:
    """A fault in the upcall, or with no frame to write, ends the MIEE and leaks no register."""
    nested, frameless, deskless = (script.puppet() for _ in range(3))
    nested.jump(Place.INVALID, expect="UPCALL")
    nested.jump(Place.LOAD, HOLE, expect="FAULTED")
    nested.enter("resume", "ENDED")
    frameless.gate("protect", FRAME_PAGE, 1, R)
    frameless.jump(Place.BREAKPOINT, expect="FAULTED")
    deskless.gate("unmap", PUPPET_DESK, 1, expect="OK FAULTED")


@scenario("entry", "confined")
def upcall_return(script: Script) -> None:
    """The frame sets every register, but no privileged flag and no address outside ring 3."""
    miee = script.puppet()
    for rip, flags in ((Place.DONE, 0), (Place.DONE | 0xFFFF << 47, (1 << 64) - 1 - FLAG_TRAP)):
        miee.jump(Place.INVALID, expect="UPCALL")
        _return_with(miee, rip, flags, "OK DONE")
        miee.gate("upcall_return", expect="NOT_IN_UPCALL")
    miee.jump(Place.DIVIDE, expect="UPCALL")
    miee.gate("upcall_return", expect="DIVIDE UPCALL")


@scenario("entry")
def single_step(script: Script) -> None:
    """The trap flag in a frame traps after one instruction, and is off in the upcall."""
    miee = script.puppet()
    miee.jump(Place.INVALID, expect="UPCALL")
    _return_with(miee, Place.NOTHING, FLAGS_FIXED | FLAGS_USER, "DEBUG UPCALL")
    _return_with(miee, Place.NOTHING, FLAGS_FIXED, "DONE")


@scenario("preempted", "scrubbed")
def endless_loops(script: Script) -> None:
    """The OS gets the CPU back from a plain loop, a loop in the upcall, and one in the gate."""
    plain, masked, gated = (script.puppet(priority=n) for n in (1, 2, 3))
    plain.jump(Place.SPIN, expect="PREEMPTED")
    masked.jump(Place.INVALID, expect="UPCALL")
    masked.gate("set_alarm", 1, then=Place.SPIN, expect="PREEMPTED")
    gated.gate("set_alarm", 1, then=GATE_ADDRESS, expect="PREEMPTED")
    for miee in (plain, masked, gated) * 3:
        miee.enter("resume", "PREEMPTED")
    plain.enter("reply", "WRONG_STATE")
    plain.call("destroy")


@scenario("preempted", "entry", "scrubbed")
def preemption_is_invisible(script: Script) -> None:
    """An MIEE that loops on hypercalls is preempted, and goes on with every register intact."""
    miee, other = script.puppet(priority=2), script.puppet()
    miee.jump(Place.WAIT, expect="PREEMPTED")
    for _ in range(3):
        other.jump(Place.NOTHING)
        miee.enter("resume", "PREEMPTED")
    _release(miee)


@scenario("entry")
def ticks(script: Script) -> None:
    """An alarm that is due ticks once. In the upcall it waits, and zero withdraws it."""
    miee = script.puppet()
    miee.gate("set_alarm", NEVER, expect="DONE")
    miee.gate("set_alarm", 1, expect="UPCALL")
    miee.gate("set_alarm", 1, expect="DONE")
    miee.leave_upcall(expect="UPCALL")
    miee.gate("set_alarm", 1)
    miee.gate("set_alarm", 0)
    miee.leave_upcall()
    miee.gate("protect", FRAME_PAGE, 1, 0)
    miee.gate("set_alarm", 1, expect="FAULTED")


@scenario("entry", "preempted")
def alarm_in_a_loop(script: Script) -> None:
    """A tick interrupts a loop, within a slice or after several, and never early."""
    for priority in (PRIORITY_MAX, 1):
        miee = script.puppet(priority=priority)
        miee.gate("clock")
        later = Symbol("now", plus=7 * SLICE_UNIT_NS // 2)
        miee.gate("set_alarm", later, then=Place.SPIN, expect="UPCALL")
        miee.gate("clock")
        miee.gate("clock")


@scenario("entry")
def alarm_while_away(script: Script) -> None:
    """An alarm that falls due while the OS has the CPU ticks at the next entry, not before."""
    miee = script.puppet()
    miee.gate("set_alarm", Symbol("now", plus=1000))
    script.do(Advance(999))
    miee.gate("clock", expect="DONE")
    later = 1000 * SLICE_UNIT_NS
    miee.gate("set_alarm", Symbol("now", plus=later), then=Place.SPIN, expect="PREEMPTED")
    script.do(Advance(later))
    miee.enter("resume", "UPCALL")
    miee.gate("clock")


@scenario("preempted")
def slice_length(script: Script) -> None:
    """A slice lasts exactly as long as the priority says, from each entry."""
    watch = script.puppet()
    for priority in (1, 7, PRIORITY_MAX):
        miee = script.spinner(priority=priority)
        script.do(Advance(12345))
        miee.enter("resume", "PREEMPTED")
        watch.gate("clock")

"""The launcher's end of the channel: it answers for the policy, and keeps what the broker says."""

import os
import signal
import socket
import threading
from typing import TYPE_CHECKING

from .._abi.channel import (
    SIGNAL_HINT,
    Answer,
    CallEvent,
    Message,
    MessageKind,
    Present,
    Refusal,
    Stopped,
)
from .._abi.monitor import DIGEST_SIZE
from .._abi.osrecords import Report, ReportKind
from .._errors import STOPPED_BY_POLICY, MiniBoxError
from .._policy import Verdict
from .._text import shown
from .counsel import Counsel, where
from .denials import Denials
from .endings import NOTES, End

if TYPE_CHECKING:
    from .._gdb.stub import Stub
    from .._subjects import Call
    from .trace import Trace

_MESSAGE_LIMIT = 1 << 16
_REFUSED_BY = {Refusal.NONE: None, Refusal.POLICY: "policy", Refusal.FORBIDDEN: "box"}


def _call(event: CallEvent, body: bytes) -> "Call":
    from .._abi.oscalls import BY_NUMBER
    from .._subjects import Call

    middle = CallEvent.SIZE + event.path_size
    end = middle + event.new_path_size
    return Call(
        name=BY_NUMBER[event.number].name,
        path=os.fsdecode(body[CallEvent.SIZE : middle]) or None,
        address=os.fsdecode(body[end:]) or None,
        size=event.size if event.present & Present.SIZE else None,
        flags=event.flags if event.present & Present.FLAGS else None,
        mode=event.mode if event.present & Present.MODE else None,
        new_path=os.fsdecode(body[middle:end]) or None,
    )


class Supervisor(threading.Thread):
    """Listens on a thread of its own, so that a policy that hangs cannot hold up a time-out."""

    def __init__(
        self,
        channel: socket.socket,
        policy: Counsel | None,
        trace: "Trace | None",
        gdb: "Stub | None",
    ) -> None:
        super().__init__(name="minibox-supervisor", daemon=True)
        self._channel, self._policy, self._trace = channel, policy, trace
        self._gdb = gdb
        self.measured = threading.Event()
        """Set when the identity has come, or never will."""
        self.identity: bytes | None = None
        self.ending: Stopped | End | BaseException | None = None
        """None if the channel closed without a last message."""
        self.denials = Denials()
        self.fault: Report | None = None
        self.anchor: bytes | None = None
        self.evidence: Report | None = None
        self.notes: dict[int, None] = {}
        """The kinds of the other reports, in order."""
        self.one_cpu = False
        """Whether the broker has fallen back from a dedicated core."""
        self.untaken: set[int] = set()
        """The signals that were passed on, and that the box has yet to take."""

    def pass_on(self, number: int) -> bool:
        """Send the program a signal. Return False if it is no longer there."""
        self.untaken.add(number)
        try:
            hint = bytes([SIGNAL_HINT + number])
            self._channel.send(hint, socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
        except BlockingIOError:
            pass
        except OSError:
            return False
        return self.ending is None

    def run(self) -> None:
        try:
            with self._channel.makefile("rb") as stream:
                while (
                    self.ending is None and len(head := stream.read(Message.SIZE)) == Message.SIZE
                ):
                    message = Message.unpack(head)
                    if message.size > _MESSAGE_LIMIT:
                        raise MiniBoxError("the broker sent a message that is too long")
                    if len(body := stream.read(message.size)) == message.size:
                        self._receive(message.kind, body)
                # Output may still be on its way from a guest, and a time-out must cover that.
                if isinstance(self.ending, Stopped):
                    stream.read(1)
        except ConnectionError:
            pass
        except BaseException as error:
            self.ending = error
        finally:
            self.measured.set()

    def _receive(self, kind: int, body: bytes) -> None:
        match kind:
            case MessageKind.IDENTITY:
                self.identity = body
                self.measured.set()
            case MessageKind.QUESTION:
                self._answer(_call(CallEvent.unpack(body), body))
            case MessageKind.CALL:
                event = CallEvent.unpack(body)
                self._note(_call(event, body), event.result, Refusal(event.refusal))
            case MessageKind.REPORT if Report.unpack(body).kind in NOTES:
                self.notes[Report.unpack(body).kind] = None
            case MessageKind.REPORT if Report.unpack(body).kind == ReportKind.ANCHOR:
                self.anchor = body[Report.OFFSETS["registers"] :][:DIGEST_SIZE]
            case MessageKind.REPORT if Report.unpack(body).kind == ReportKind.EVIDENCE:
                self.evidence = Report.unpack(body)
            case MessageKind.REPORT:
                self.fault = Report.unpack(body)
            case MessageKind.DEBUG if self._gdb:
                self._gdb.link.on_interrupt = lambda: self.pass_on(signal.SIGINT)
                order = bytes([Answer.ALLOW]) + self._gdb.order(body)
                self._channel.sendall(order, socket.MSG_NOSIGNAL)
            case MessageKind.SIGNALS_TAKEN:
                taken = int.from_bytes(body, "little")
                self.untaken -= {n + 1 for n in range(taken.bit_length()) if taken >> n & 1}
            case MessageKind.ONE_CPU:
                self.one_cpu = True
            case MessageKind.STOPPED:
                self.ending = Stopped.unpack(body)
            case MessageKind.FAILED:
                raise MiniBoxError(shown(body))
            case _:
                raise MiniBoxError(f"the broker sent a message of unknown kind {kind}")

    def _note(self, call: "Call", result: int | None, refusal: Refusal) -> None:
        if refusal and result is not None:
            self.denials.add(call, refusal)
        if self._trace:
            self._trace.record(call, result, _REFUSED_BY.get(refusal, "grants"))

    def _answer(self, call: "Call") -> None:
        assert self._policy
        verdict = self._policy.ask("check", call, where(call))
        if isinstance(verdict, str):
            self._note(call, None, Refusal.POLICY)
            self.ending = End(STOPPED_BY_POLICY, (verdict,))
            verdict = Verdict.KILL
        self._channel.sendall(bytes([Answer[verdict.name]]), socket.MSG_NOSIGNAL)

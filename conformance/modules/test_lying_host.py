"""The password checker against a host that lies at every gate, below any host library."""

import dataclasses
import random
import struct

import pytest

import minibox
from conformance.guest import shell
from minibox._abi.hypercalls import Status
from minibox._abi.module import LinkAction
from minibox._abi.monitor import ENTRIES, PAGE_SIZE, CallRecord, Kind, Parameter, Stop
from minibox._folders import state_folder
from minibox._module import files
from minibox._module.interface import reply_offset
from minibox._module.link import Answer, Loading
from minibox._module.model_link import ModelLink
from minibox.model import Caller, Process

SECRET = "the key is under the mat"
ALICE = ("alice", "correct horse", SECRET, "First pet", "Rex")
GRANTED, WRONG, LOCKED, UNAVAILABLE = range(4)
MEMORY, READ_FILE, WRITE_FILE, ASK = range(4)
ENROLL, LOGIN = range(2)
TOP = (1 << 64) - 1


def message(*parts):
    """Integers are words, which come first."""
    return b"".join(struct.pack("<Q", part) if isinstance(part, int) else part for part in parts)


def reply_to(call, body=b"", **changes):
    record = dataclasses.replace(CallRecord.unpack(call), **changes)
    return record.pack().ljust(reply_offset(len(call) - CallRecord.SIZE), b"\0") + body


class Host:
    """An honest host, but for `lie`: what that returns for a request is sent in its place."""

    def __init__(self, load, stored=()):
        self.files, self.answer, self.asked = dict(stored), "Fido", 0
        self.lie = lambda action, argument, data: None
        functions = {"read_file": self.read, "write_file": self.write, "ask": self.ask_user}
        self.module = load("checker", functions)
        self.link, self.module._link = self.module._link, self
        self.call = b""

    def read(self, name):
        return self.files.get(name, b"")

    def write(self, name, sealed):
        self.files[name] = sealed

    def ask_user(self, question):
        self.asked += 1
        return self.answer

    def ask(self, action, argument=0, data=b""):
        told = self.lie(action, argument, data)
        if isinstance(told, Answer):
            return told
        answer = self.link.ask(action, argument, data if told is None else told)
        if answer.stop == Stop.CALLED:
            self.call = answer.data
        assert SECRET.encode() not in answer.data or answer.stop == Stop.FINISHED
        return answer

    def lie_to(self, number, body=b"", **changes):
        def lie(action, argument, data):
            if action == LinkAction.REPLY and CallRecord.unpack(data).number == number:
                return reply_to(self.call, body, **changes)
            return None

        self.lie = lie

    def login(self, password="guess"):
        secret, verdict = self.module.call("login", "alice", password)
        assert secret == (SECRET if verdict == GRANTED else "")
        return verdict

    def third_try(self):
        assert (self.login(), self.login()) == (WRONG, WRONG)
        return self.login()


_enrolled = {}


@pytest.fixture
def stored(where, load):
    """The files of a checker that knows alice."""
    if where not in _enrolled:
        host = Host(load)
        assert host.module.call("enroll", *ALICE)
        host.module.close()
        _enrolled[where] = host.files
    return _enrolled[where]


@pytest.fixture
def host(load, stored):
    return Host(load, stored)


def assert_ends(host, function, value, action):
    reason = f"the host broke the declaration of {function}: {value} is outside its limits"
    with pytest.raises(minibox.ModuleError, match=reason) as caught:
        action()
    assert caught.value.status == 122
    with pytest.raises(minibox.ModuleError, match="has ended"):
        host.login(ALICE[1])
    host.module.close()


def test_arguments_outside_their_limits_end_the_module(load, stored):
    for entry, value, request in (
        ("login", "user", message(33, 1, b"a" * 34)),
        ("login", "user", message(0, 1, b"a")),
        ("login", "password", message(5, TOP, b"alice")),
        ("login", "password", message(5, 3, b"alice", b"a\0b")),
        ("enroll", "answer", message(1, 1, 1, 1, 1 << 32 | 1, b"abcde")),
    ):
        host = Host(load, stored)
        host.lie = lambda action, *_, request=request: (
            request if action == LinkAction.START else None
        )
        arguments = ALICE if entry == "enroll" else ALICE[:2]
        assert_ends(host, entry, value, lambda: host.module.call(entry, *arguments))  # noqa: B023


def test_replies_outside_their_limits_end_the_module(load, stored):
    wide = (Parameter(), Parameter(Kind.IN, PAGE_SIZE, CallRecord.SIZE))
    for number, body, changes in (
        (READ_FILE, message(4197), {}),
        (READ_FILE, message(TOP - 7), {}),
        (ASK, message(65, b"R" * 65), {}),
        (ASK, message(4, b"Rex\0"), {}),
        # The monitor copies by the descriptor that it saved.
        (ASK, message(1000, b"R" * 1000), {"parameters": wide}),
    ):
        host = Host(load, stored)
        host.lie_to(number, body, **changes)
        names = ("read_file", "sealed") if number == READ_FILE else ("ask", "answer")
        assert_ends(host, *names, host.third_try)


@pytest.mark.on("model", "kvm")
def test_a_reply_is_held_to_its_own_request_and_to_each_limit(probe):
    for call, body, value in (
        (("copy", 9), message(10, 0, bytes(10)), "data"),
        (("copy", 0), message(1, 0, bytes(1)), "data"),
        (("relay", 0), message(4, 2, 1, 1, b"abc"), "level"),
        (("relay", 0), message(TOP - 3, 2, 1, 1, b"abc"), "level"),
        (("relay", 0), message(0xFF, 2, 1, 1, b"abc"), "level"),
        (("relay", 0), message(0, 1, 1, 1, b"abc"), "tag"),
        (("relay", 0), message(0, 2, 0, 1, b"abc"), "name"),
        (("relay", 0), message(0, 2, 1, 2, b"abc"), "result"),
        (("copy", 2), message(2, 3, b"ab"), "result"),
        (("copy", 2), message(2, TOP - 1, b"ab"), "result"),
    ):
        module = probe()
        module._serve = lambda call, body=body: reply_to(call, body)
        with pytest.raises(minibox.ModuleError, match=f"the host broke .*: {value} is outside"):
            module.call(*call)


def test_memory_that_was_promised_and_not_given_is_not_used(host):
    host.lie = lambda action, *_: Answer() if action == LinkAction.GIVE else None
    assert host.login(ALICE[1]) == UNAVAILABLE
    assert CallRecord.unpack(host.call).number == MEMORY
    host.lie_to(MEMORY, result=0x40_0000)
    assert host.login(ALICE[1]) == GRANTED


def test_a_file_that_is_not_the_sealed_one_is_of_no_use(host, stored):
    whole = stored["passwords"]
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 40, 200, 3400))
    for forged in (*flipped, whole[:-1], whole + b"\0", bytes(4196), stored["questions"]):
        host.files["passwords"] = forged
        assert host.login(ALICE[1]) == UNAVAILABLE
    host.files["passwords"] = whole
    assert host.login(ALICE[1]) == GRANTED


def test_questions_of_the_hosts_own_making_open_nothing(host, load):
    twin = Host(load)
    assert twin.module.call("enroll", "alice", "mine", "", "Say yes", "yes")
    host.files["questions"], host.answer = twin.files["questions"], "yes"
    assert (host.third_try(), host.asked) == (UNAVAILABLE, 0)
    assert host.login(ALICE[1]) == LOCKED


def test_a_failure_hides_the_reply_and_buys_no_other_try(host):
    host.lie_to(ASK, message(3, b"Rex"), result=1)
    assert (host.third_try(), host.login(), host.asked) == (LOCKED, LOCKED, 1)


def test_a_write_that_fails_or_is_dropped_changes_no_account(host, stored):
    host.lie_to(WRITE_FILE, result=TOP)
    assert not host.module.call("enroll", "bob", "b", "", "?", "!")
    assert host.module.call("login", "bob", "b") == ("", WRONG)
    host.lie_to(WRITE_FILE, bytes([0xFF]) * 64)
    host.files = dict(stored)
    assert not host.module.call("enroll", "alice", "mine", "", "?", "!")
    assert host.module.call("enroll", "bob", "b", "", "?", "!")
    host.files, host.answer = dict(stored), "Rex"
    assert host.third_try() == GRANTED


def enter(link, action, argument=0, data=b""):
    answer = link.ask(action, argument, data)
    while answer.stop == Stop.PREEMPTED:
        answer = link.ask(LinkAction.RESUME)
    return answer


def test_the_monitor_refuses_every_other_way_in(host):
    link, guess = host.link, message(5, 1, b"alice", b"x")
    assert link.ask(LinkAction.REPLY, 0, CallRecord().pack()).status == Status.WRONG_STATE
    for entry in (LOGIN + 1, ENTRIES - 1, ENTRIES, TOP):
        assert link.ask(LinkAction.START, entry, guess).status == Status.BAD_ENTRY
    assert (host.login(), host.login()) == (WRONG, WRONG)
    # A return with no record: the last call has been answered, and its entry has finished.
    assert link.ask(LinkAction.REPLY, 0, reply_to(host.call)).status == Status.WRONG_STATE
    assert link.ask(LinkAction.RESUME).status == Status.WRONG_STATE

    answer = enter(link, LinkAction.START, LOGIN, guess)
    while CallRecord.unpack(answer.data).number == MEMORY:
        link.ask(LinkAction.GIVE, 4)
        answer = enter(link, LinkAction.REPLY, 0, answer.data)
    questions = host.files["questions"]
    first = reply_to(answer.data, message(len(questions), questions))
    asking = enter(link, LinkAction.REPLY, 0, first).data
    assert CallRecord.unpack(asking).number == ASK
    # A second return, and the ways around the back gate.
    assert link.ask(LinkAction.REPLY, 0, first).status == Status.BAD_SEQUENCE
    assert link.ask(LinkAction.RESUME).status == Status.WRONG_STATE
    for entry in (ENROLL, LOGIN):
        assert link.ask(LinkAction.START, entry, guess).status == Status.WRONG_STATE

    last = reply_to(asking, message(4, b"Fido"))
    assert enter(link, LinkAction.REPLY, 0, last).data == message(0, LOCKED)
    assert link.ask(LinkAction.REPLY, 0, last).status == Status.WRONG_STATE
    assert host.login(ALICE[1]) == LOCKED


@pytest.mark.on("model")
def test_the_model_refuses_another_process(where, made):
    link = ModelLink(Loading(files.read(bytes(made / "checker.module")), 4 << 20, state_folder()))
    call = enter(link, LinkAction.START, LOGIN, message(1, 0, b"a")).data
    own = link.transport._caller
    other = Process(own.process.root + PAGE_SIZE, mappings=own.process.mappings)
    link.transport._caller = Caller(other)
    assert link.ask(LinkAction.REPLY, 0, call).status == Status.WRONG_PROCESS
    link.transport._caller = own
    assert link.ask(LinkAction.REPLY, 0, call).status == Status.OK


@pytest.mark.on("qemu", "svm")
def test_the_monitor_refuses_another_process(guest):
    assert shell.run(guest, "module-intruder /bin/checker.module").split() == [
        *("child's", "start:", "WRONG_PROCESS", "parent's", "start:", "OK"),
        *("child's", "reply:", "WRONG_PROCESS", "parent's", "reply:", "OK"),
    ]


@pytest.mark.on("model", "kvm")
def test_random_lies_never_reveal_the_secret_or_crash_the_module(load, stored):
    dice, endings = random.Random(11), set()

    def lie(action, argument, data):
        if action not in (LinkAction.START, LinkAction.REPLY) or dice.randrange(4):
            return None
        # The monitor would refuse a changed sequence number.
        start = 0 if action == LinkAction.START else 8
        spoiled = bytearray(data)
        for _ in range(3):
            reach = dice.choice((24, CallRecord.SIZE + 40, len(data)))
            spoiled[dice.randrange(start, min(reach, len(data)))] = dice.randrange(256)
        return bytes(spoiled)

    for _ in range(12):
        host = Host(load, stored)
        host.lie = lie
        try:
            for _ in range(8):
                assert host.login() != GRANTED
                host.module.call("enroll", "bob", "b", "", "?", "!")
        except minibox.ModuleError as error:
            endings.add(str(error).split(": ")[1].rpartition(" of ")[0])
        host.module.close()
    assert endings == {"the host broke the declaration"}

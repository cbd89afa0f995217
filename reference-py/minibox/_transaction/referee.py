"""Applies the manifest's rules to all that has been read, written and reached so far.

Each list is a bit. A list that is broken stays so, and the rules are looked at only when one more
breaks. So a path costs one match, however many rules there are.
"""

import os
from collections.abc import Callable, Iterable

from .._launch.counsel import Counsel
from .._policy import Verdict
from .._subjects import Call
from .._text import quoted
from .patterns import Patterns, escaped
from .rules import Rule
from .touches import READ

NETWORK_CALLS = frozenset({"bind", "listen", "accept", "connect", "send", "receive"})
"""What cannot be undone."""

_DEEDS = {"read": "read", "write": "wrote", "network": "used the address"}


class Lists:
    def __init__(self, rules: tuple[Rule, ...], trusted: Iterable[bytes] = ()) -> None:
        """No whitelist needs to name a trusted file."""
        self._rules = rules
        lists = [leaf for rule in rules for leaf in rule.leaves() if leaf.kind != "deny"]
        self._bits = {rule: 1 << n for n, rule in enumerate(dict.fromkeys(lists))}
        self._white = sum(bit for rule, bit in self._bits.items() if rule.kind == "whitelist")
        self._patterns: dict[str, Patterns] = {}
        self._concerned: dict[str, int] = {}
        for subject in _DEEDS:
            about = {rule: bit for rule, bit in self._bits.items() if subject in rule.on}
            patterns = [(each, bit) for rule, bit in about.items() for each in rule.items]
            if subject == "read":
                patterns += [(escaped(os.fsdecode(path)), self._white) for path in trusted]
            self._patterns[subject] = Patterns(patterns)
            self._concerned[subject] = sum(about.values())
        self._broken = 0
        self._causes: list[tuple[int, str]] = []
        self.violation: str | None = None

    def __bool__(self) -> bool:
        return bool(self._bits)

    def note(self, subject: str, text: str) -> None:
        matched = self._patterns[subject].match(text)
        if broken := (matched ^ self._white) & self._concerned[subject] & ~self._broken:
            self._broken |= broken
            self._causes.append((broken, f"{_DEEDS[subject]} {quoted(text)}"))
            self.violation = self.violation or self._judge()

    def _breaking(self, rule: Rule) -> int:
        """The lists that keep a rule from holding."""
        if not rule.parts:
            return self._bits.get(rule, 0) & self._broken
        parts, bits = [self._breaking(part) for part in rule.parts], 0
        for part in parts if rule.kind == "all" or all(parts) else ():
            bits |= part
        return bits

    def _judge(self) -> str | None:
        for number, rule in enumerate(self._rules, 1):
            if bits := self._breaking(rule):
                deeds = " and ".join(deed for broken, deed in self._causes if broken & bits)
                return f"the program broke rule {number} of the manifest: it {deeds}"
        return None


class Referee:
    """Stands before the policy, if there is one."""

    def __init__(
        self,
        rules: tuple[Rule, ...],
        trusted: Iterable[bytes],
        news: Callable[[], Iterable[tuple[bytes, bytes]]],
        policy: Counsel | None,
    ) -> None:
        self._lists, self._news, self._policy = Lists(rules, trusted), news, policy
        self._denied = {name for rule in rules if rule.kind == "deny" for name in rule.items}
        self._checked = NETWORK_CALLS if self._lists else frozenset()
        self.watched = self._checked | self._denied | (policy.watched if policy else frozenset())

    def violation(self) -> str | None:
        for kind, path in self._news():
            self._lists.note("read" if kind == READ else "write", os.fsdecode(path))
        return self._lists.violation

    def ask(self, method: str, subject: object, where: str) -> Verdict | str:
        assert isinstance(subject, Call)
        if subject.name in self._denied:
            return Verdict.DENY
        if subject.name in self._checked:
            self.violation()
            if subject.address:
                self._lists.note("network", subject.address)
            if self._lists.violation:
                return self._lists.violation
        if self._policy and subject.name in self._policy.watched:
            return self._policy.ask(method, subject, where)
        return Verdict.ALLOW

    def close(self) -> None:
        """The policy is closed by whoever engaged it."""

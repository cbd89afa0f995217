import itertools
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from minibox._errors import MiniBoxError
from minibox._launch import manifest
from minibox._transaction.patterns import Patterns

AS_REGEX = {"*": "[^/]*", "?": "[^/]", "**": ".*", "/**/": "/(.*/)?", "\\*": r"\*"}


def patterns_of(tmp_path, text):
    (tmp_path / "m.toml").write_text(text)
    return [rule.items for rule in manifest.load(bytes(tmp_path / "m.toml")).rules]


def is_unambiguous(tokens):
    text = "".join(tokens)
    runs_together = any(a[-1] == b[0] == "*" for a, b in itertools.pairwise(tokens))
    return not runs_together and len(re.findall(r"(?=/\*\*/)", text)) == tokens.count("/**/")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    some.lists(
        some.lists(some.sampled_from([*"ab/", *AS_REGEX]), max_size=5).filter(is_unambiguous)
    ),
    some.lists(some.text("ab/*", max_size=7), min_size=1),
)
def test_many_patterns_at_once_match_as_each_would_alone(patterns, texts):
    together = Patterns(("".join(tokens), 1 << n) for n, tokens in enumerate(patterns))
    alone = ["".join(AS_REGEX.get(token, token) for token in each) + "(/.*)?" for each in patterns]
    for text in texts:
        wanted = sum(1 << n for n, regex in enumerate(alone) if re.fullmatch(regex, text))
        assert together.match(text) == wanted


def test_a_pattern_starts_at_the_manifest_and_its_links_are_resolved(tmp_path):
    folder = tmp_path / "odd*name"
    folder.mkdir()
    os.symlink("/etc", folder / "link")
    text = 'rules = [{ blacklist = ["a//b/", "*.o", "link/*", "**/x", "/", "../c", "/*"] }]'
    top = f"{tmp_path}/odd\\*name"
    assert patterns_of(folder, text) == [
        (f"{top}/a/b", f"{top}/*.o", "/etc/*", "/**/x", "", f"{tmp_path}/c", "/*")
    ]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("3", "'rules' must be a list of tables"),
        ("[3]", "rule 1 must be a table with one of deny, blacklist"),
        ("[{ blaklist = 'a' }]", "rule 1 must be a table with one of"),
        ("[{ deny = 'open', blacklist = 'a' }]", "rule 1 must be a table with one of"),
        ("[{ deny = 'fork' }]", "rule 1: 'deny' must name some of accept, .*, not 'fork'"),
        ("[{ deny = 'open', on = 'read' }]", "rule 1: 'on' does not go with 'deny'"),
        ("[{ any = [{ deny = 'open' }] }]", "rule 1.1: 'deny' cannot be combined"),
        ("[{ all = [] }]", "rule 1: 'all' must be a list of one or more rules"),
        ("[{ blacklist = [1] }]", "'blacklist' must be a string, or a list of strings"),
        ("[{ blacklist = '' }]", "a pattern has 1 to 4096 characters"),
        ("[{ blacklist = '*/../a' }]", "has . or .. after a wildcard"),
        ("[{ blacklist = 'a', on = 'exec' }]", "'on' must name some of read, write, network"),
        ("[{ blacklist = 'a', on = ['read', 'network'] }]", "addresses and paths need a list each"),
        ("[" + "{ any = [" * 17 + "{ blacklist = 'a' }" + "] }" * 17 + "]", "nest at most 16 deep"),
        ("[{ blacklist = [" + "'/**/a'," * 10_001 + "] }]", "more than 10000 patterns"),
    ],
    ids=lambda value: value[:30],
)
def test_a_rule_that_makes_no_sense_is_refused(tmp_path, rules, message):
    with pytest.raises(MiniBoxError, match=message):
        patterns_of(tmp_path, f"rules = {rules}")

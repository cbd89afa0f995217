"""What a declaration may say, and how each mistake in one is reported."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minibox import MiniBoxError
from minibox._module.declaration import parse

SAMPLE = """\
# A comment.
host read(count: u16 in 1..4K, out data: bytes[..count]) -> i32 in -1..count
entry check(key: bytes[32], inout note: text[1..0x10], out: bool) -> u8
"""
CANONICAL = b"""\
entry check(in key: bytes[32], inout note: text[1..16], in out: bool) -> u8 in 0..255
host read(in count: u16 in 1..4096, out data: bytes[..count]) -> i32 in -1..count
"""


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        CANONICAL.decode(),
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", ";\n").replace("#", "//"),
        SAMPLE.replace(", ", ", # é\n\t").replace(")", ",)").rstrip(),
        SAMPLE.replace(" ", "\N{NO-BREAK SPACE}").replace("u8", "u8 in min .. max"),
        SAMPLE.replace("4K", "4_096").replace("[32]", "[32..32]"),
    ],
)
def test_every_spelling_has_one_meaning(text):
    assert parse(text.encode(), "m.gates").canonical == CANONICAL


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("host f(out data: bytes)", "unbounded reply: give data a size"),
        ("host f(inout data: text[..])", "unbounded reply"),
        ("host f(out data: bytes[])", "unbounded reply"),
        ("host f(out data: bytes[1..])", "unbounded reply"),
        ("host f(out data: bytes[..max])", "unbounded reply"),
        ("entry f(out data: text)", "unbounded reply"),
        ("host f() -> u32", "unbounded reply: give result limits"),
        ("host f(inout n: i8)", "unbounded reply: give n limits"),
        ("host f(n: u64, out data: bytes[..n])", "unbounded size: limit 'n' to at most 245760"),
        ("entry f(data: bytes)", "unbounded parameter"),
        ("host f(out data: bytes[..n], n: u8)", "the limit 'n' must be a number or an earlier"),
        ("host f(inout n: u8 in 0..9, out d: bytes[..n])", "the limit 'n' must be"),
        ("host f(n: i8, out d: bytes[..n])", "the limit 'n' must be"),
        ("host f(n: u8, out d: bytes[n])", r"write bytes\[\.\.n\]"),
        ("entry f(name: text[64])", r"write text\[\.\.64\]"),
        ("entry f(a: bytes[0])", "must be able to exceed 0"),
        ("entry f(a: bytes[241K])", "246784 is not from 0 to 245760"),
        ("entry f(inout a: bytes[..120K])", "f can move 245776 bytes in one call; the limit is"),
        ("entry f(a: u8 in 0..256)", "256 is not from 0 to 255"),
        ("entry f(a: u8 in -1..5)", "-1 is not from 0 to 255"),
        ("entry f(a: i8 in 5..4)", "the lower limit 5 is not below the upper one, 4"),
        ("entry f(a: u8 in 010..20)", "expected a number such as 100, 0x64 or 4K, not '010'"),
        ("entry f(a: u8 in 1.5..2)", r"expected '\.\.' after '1', not '\.'"),
        (f"entry f(a: u8 in 0..{'9' * 5000})", "expected a number"),
        ("entry f(a: U32)", "expected a type, not 'U32'; did you mean 'u32'"),
        ("entry f(a: float)", "expected a type, not 'float'; use bool, u8,"),
        ("entry f(u32 a)", "expected ':' and a type after 'u32', not 'a'"),
        ("entry f() -> text[..4]", "a result is an integer; use an out parameter"),
        ("entry f(a: u8\nentry g()", "expected ',' or '\\)' after 'u8', not 'entry'"),
        ("entry f(\n\n", "expected a name, not the end of the file"),
        ("entyr f()", "did you mean 'entry'"),
        ("entry first()", "entry first is declared twice"),
        ("entry f(a: u8, a: u8)", "two parameters are named a,"),
        ("entry f(a: bytes[..4], a_size: u8)", "two parameters are named a_size"),
        ("entry f(int: u8)", "'int' means something else in the gates"),
        ("entry f(result: u8)", "'result' means something else"),
        ("entry F()", "expected a name, not 'F'"),
        ("entry \x1b()", r"not '\\x1b'"),
        (f"entry f({', '.join(f'a{n}: u8' for n in range(17))})", "at most 16 parameters"),
        (" ".join(f"entry f{n}()" for n in range(16)), "at most 16 entry functions"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_reported_with_its_line(line, reason):
    with pytest.raises(MiniBoxError, match=rf"^m\.gates:3: .*{reason}"):
        parse(f"entry first()\n\n{line}\n".encode(), "m.gates")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "m.gates:1: no entry point is declared"),
        (b"\nhost f()\n", "m.gates:2: no entry point is declared"),
        (SAMPLE.encode("utf-16"), "m.gates: a declaration is text; save it as UTF-8"),
    ],
)
def test_a_file_that_declares_no_module(data, reason):
    with pytest.raises(MiniBoxError, match=reason):
        parse(data, "m.gates")


WORDS = [
    *"()[],:;",
    "..",
    "->",
    "in",
    "out",
    "text",
    "bytes",
    "u8",
    "i64",
    "max",
    "0",
    "9",
    "count",
]


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(
    st.integers(13, len(SAMPLE)), st.integers(0, 8), st.lists(st.sampled_from(WORDS), max_size=3)
)
def test_any_edit_is_refused_or_survives_its_canonical_form(start, length, words):
    text = f"{SAMPLE[:start]} {' '.join(words)} {SAMPLE[start + length :]}"
    try:
        interface = parse(text.encode(), "m.gates")
    except MiniBoxError as error:
        refusal = str(error)
    else:
        assert parse(interface.canonical, "canonical") == interface
        return
    assert refusal.startswith(("m.gates:2: ", "m.gates:3: ", "m.gates:4: "))

"""Writes the OS call table as C: the contracts, the reply checks and the runtime's stubs."""

from collections.abc import Iterator

from .._abi import debugger, osrecords, sockets
from .._abi.monitor import Kind
from .._abi.oscalls import OS_CALLS, Argument, Audience, OsCall
from .._abi.schema import Record
from . import survey
from .c_layouts import comment, member_name, struct_name

_CONTRACT_TYPES = """\
/* A valid size is a multiple of `unit` from `least` to `most`. */
struct mb_parameter_contract {
	enum mb_kind kind;
	uint32_t least, most, unit;
	enum mb_contents contents;
	/* Checks the fields of one record that came in, or is NULL. */
	bool (*in_range)(const void *record);
};

struct mb_os_contract {
	const char *name;
	enum mb_returns returns;
	bool seen_by_policy;
	/* Bit n is set if errno n is on the call's list. */
	uint64_t errors[2];
	struct mb_parameter_contract parameters[MB_PARAMETERS];
};

static inline bool mb_errno_listed(const struct mb_os_contract *contract, uint64_t number)
{
	return number < 128 && (contract->errors[number / 64] >> (number % 64) & 1);
}
"""


def table() -> Iterator[str]:
    yield "enum mb_os_call {"
    for call in OS_CALLS:
        yield from comment(call.doc, "\t")
        yield f"\tMB_OS_{call.name.upper()} = {call.number},"
    yield from ("\tMB_OS_CALLS", "};", "", "/* X(name, NAME) */", "#define MB_EACH_OS_CALL(X) \\")
    yield " \\\n".join(f"\tX({call.name}, {call.name.upper()})" for call in OS_CALLS)
    yield from ("", "/* Where each parameter is in its call. */", "enum {")
    for call in OS_CALLS:
        for index, argument in enumerate(call.arguments):
            yield f"\tMB_AT_{call.name.upper()}_{argument.name.upper()} = {index},"
    yield from ("};", "", _CONTRACT_TYPES)
    yield "/* Defined by <minibox/os_contracts.h>, which one file of a program includes. */"
    yield from ("extern const struct mb_os_contract mb_os_contracts[MB_OS_CALLS];", "")


def _conditions(record: type[Record], prefix: str) -> Iterator[str]:
    for name, member in record.MEMBERS.items():
        suffixes = [f"[{n}]" for n in range(member.length)] if member.length else [""]
        for suffix in suffixes:
            if not isinstance(member.type, str):
                yield from _conditions(member.type, f"{prefix}{name}{suffix}.")
            elif member.maximum is not None:
                yield f"{prefix}{name}{suffix} <= {member.maximum:#x}"


def _checked(argument: Argument) -> type[Record] | None:
    """Return the argument's record, if it comes in and has fields with limits."""
    comes_in = argument.kind in (Kind.IN, Kind.OUT_IN)
    record = argument.record
    return record if comes_in and record and any(_conditions(record, "")) else None


def contracts() -> Iterator[str]:
    yield from ("#include <minibox/oscalls.h>", "")
    checked = {_checked(argument) for call in OS_CALLS for argument in call.arguments}
    modules = (osrecords, sockets, debugger)
    for record in (each for module in modules for each in survey.classes(module, Record)):
        if record in checked:
            yield f"static bool mb_{survey.snake(record)}_in_range(const void *record)"
            yield from ("{", f"\tconst {struct_name(record)} *fields = record;", "")
            yield "\treturn " + " &&\n\t       ".join(_conditions(record, "fields->")) + ";"
            yield from ("}", "")
    yield "const struct mb_os_contract mb_os_contracts[MB_OS_CALLS] = {"
    for call in OS_CALLS:
        yield from _contract(call)
    yield from ("};", "")


def _contract(call: OsCall) -> Iterator[str]:
    high, low = divmod(sum(1 << number for number in call.errors), 1 << 64)
    yield f"\t[MB_OS_{call.name.upper()}] = {{"
    yield f'\t\t.name = "{call.name}",'
    yield f"\t\t.returns = {member_name(call.returns)},"
    yield f"\t\t.seen_by_policy = {str(call.audience is Audience.POLICY).lower()},"
    yield f"\t\t.errors = {{ {low:#x}, {high:#x} }},"
    yield "\t\t.parameters = {"
    for argument in call.arguments:
        record = _checked(argument)
        check = f"mb_{survey.snake(record)}_in_range" if record else "NULL"
        sizes = f"{argument.sizes[0]}, {argument.sizes[-1]}, {argument.unit}"
        rules = f"{member_name(argument.contents)}, {check}"
        yield f"\t\t\t{{ {member_name(argument.kind)}, {sizes}, {rules} }},"
    yield from ("\t\t},", "\t},")


def stubs() -> Iterator[str]:
    yield from ("#include <minibox/oscalls.h>", "")
    yield "/* Makes the call and holds the reply to its contract. The runtime defines it. */"
    yield from ("int64_t os_call(const struct mb_descriptor *descriptor);", "")
    for call in OS_CALLS:
        yield from _stub(call)


def _parameters(argument: Argument) -> tuple[str, str]:
    """Return how a stub takes the argument, and how it describes it to the monitor."""
    name, kind = argument.name, member_name(argument.kind)
    if argument.kind is Kind.INTEGER:
        return f"uint64_t {name}", f"{kind}, 0, {name}"
    target = struct_name(argument.record) if argument.record else "void"
    pointer = f"{'const ' if argument.kind is Kind.OUT else ''}{target} *{name}"
    if argument.limit is None:
        return pointer, f"{kind}, sizeof(*{name}), (uintptr_t){name}"
    return f"{pointer}, uint32_t {name}_size", f"{kind}, {name}_size, (uintptr_t){name}"


def _stub(call: OsCall) -> Iterator[str]:
    parameters = [*map(_parameters, call.arguments)] or [("void", "MB_KIND_NONE, 0, 0")]
    taken, described = zip(*parameters, strict=True)
    yield from (f"static inline int64_t os_{call.name}({', '.join(taken)})", "{")
    yield f"\tconst struct mb_descriptor descriptor = {{ MB_OS_{call.name.upper()}, {{"
    yield from (f"\t\t{{ {parameter} }}," for parameter in described)
    yield from ("\t} };", "", "\treturn os_call(&descriptor);", "}", "")

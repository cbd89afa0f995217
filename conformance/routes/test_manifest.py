"""What the routes in a manifest may say, and that the identity covers it."""

import pytest

import minibox
from minibox._routes.rules import ROUTE_LIMIT

TRUE = ["/bin/busybox", "true"]


def test_every_rule_is_part_of_the_identity(manifest):
    variants = [
        {},
        *(
            {"paths": {"a": handler}}
            for handler in ("os", "refuse", "memory", "methods", "console")
        ),
        {"paths": {"a": "protected"}},
        {"paths": {"b": "memory"}},
        *({"addresses": {key: "memory"}} for key in ("*", "*:1", "[::]:1", "0.0.0.0:1", "unix:@*")),
        {"addresses": {"*": "refuse"}},
        *({"streams": {name: "refuse"}} for name in ("stdin", "stdout", "stderr")),
        {"streams": {"stdin": "console"}},
    ]
    identities = {minibox.measure(TRUE, manifest=manifest(**tables)) for tables in variants}
    assert len(identities) == len(variants)


def test_neither_order_nor_spelling_nor_what_the_host_holds_is(here, manifest):
    def identity(paths, addresses):
        return minibox.measure(TRUE, manifest=manifest(paths=paths, addresses=addresses))

    before = identity({"a/b": "memory", "c": "os"}, {"*": "refuse", "10.0.0.1:80": "os"})
    (here / "a/b").mkdir(parents=True)
    (here / "c").touch()
    paths = {f"{here}/c": "os", "./a//b/": "memory"}
    assert identity(paths, {"[::ffff:a00:1]:080": "os", "*:*": "refuse"}) == before


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"path": {"a": "os"}}, "unknown table 'routes.path'; there are routes.paths, "),
        ({"paths": {"a": "tmpfs"}}, "'a' cannot go to 'tmpfs'; choose from os, refuse, memory, "),
        ({"paths": {"a": 1}}, "'routes' must be tables of handlers"),
        ({"paths": {"": "os"}}, "routes.paths: the path is empty"),
        ({"paths": {"a": "os", "./a": "memory"}}, "another rule sends the same path elsewhere"),
        ({"paths": {"v": "protected", "v/a": "os"}}, "/v is a protected folder"),
        ({"paths": {"trusted/a": "memory"}}, "it is trusted, or lies in a trusted folder"),
        ({"paths": {"/dev/null": "os"}}, "the box serves it whatever the routes say"),
        ({"paths": {"/dev/stdin": "console"}}, "the box serves it whatever the routes say"),
        ({"paths": {".": "console"}}, "the console is no folder"),
        ({"paths": {"a" * 300: "os"}}, "File name too long"),
        ({"paths": {f"{n}": "os" for n in range(ROUTE_LIMIT + 1)}}, "more than 4096 routes"),
        ({"addresses": {"localhost:80": "os"}}, "the host must be numeric"),
        ({"addresses": {"10.0.0.1": "os"}}, r"write IPV4:PORT or \[IPV6\]:PORT"),
        ({"addresses": {"*:65536": "os"}}, "the port is above 65535"),
        ({"addresses": {"unix:a": "os"}}, "a Unix socket goes where its path does"),
        ({"addresses": {"*": "console"}}, "cannot go to 'console'"),
        ({"addresses": {"*": "os", "*:*": "refuse"}}, "another rule sends the same address"),
        ({"streams": {"tty": "console"}}, "'tty' is none of stdin, stdout, stderr and"),
        ({"streams": {"stdin": "memory"}}, "cannot go to 'memory'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_rule_is_refused_with_its_cause(tables, cause, here, manifest):
    (here / "trusted").mkdir()
    with pytest.raises(minibox.MiniBoxError, match=cause):
        minibox.measure(TRUE, manifest=manifest(**tables), trust="trusted")

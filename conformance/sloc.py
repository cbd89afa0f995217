"""`make sloc`: the size of the trusted code, in lines that are neither blank nor only comment.

Headers, assembly and the linker script count. Tests, BearSSL and the headers that are generated
from the interface tables do not.
"""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent

PARTS = {
    "hv-native/core": "core",
    "hv-native/core/anchor*": "anchors",
    "hv-native/core/console.*": "console",
    "hv-native/core/entries.*": "module entries",
    "hv-native/core/shared.*": "shared pages",
    "hv-native/x86": "x86",
    "hv-native/x86/boot": "boot",
    "hv-native/x86/iommu": "IOMMUs",
    "hv-native/x86/svm": "SVM",
    "hv-native/x86/vmx": "VMX",
    "hv-native/x86/tpm": "TPM",
    "hv-native/kvm": "KVM port",
    "runtime/service": "service runtime",
    "runtime/module": "module runtime",
    "runtime/broker": "C broker",
}
"""A file belongs to the last entry that names it, or a folder that holds it."""

FEATURES = ("anchors", "console", "module entries", "shared pages", "TPM")
"""The parts that a hypervisor could do without, and still isolate whole programs."""

VENDORS = ("SVM", "VMX")
BUDGET = 8000
"""For the whole hypervisor, with one vendor's back end."""

_SUFFIXES = {".c", ".h", ".S", ".inc", ".ld"}
_TOKENS = re.compile(
    r"""(?P<comment>/\*.*?\*/|//[^\n]*)|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])'""", re.S
)


def code_lines(text: str) -> int:
    def without_comment(token: re.Match[str]) -> str:
        return "\n" * token[0].count("\n") if token["comment"] else token[0]

    return sum(bool(line.strip()) for line in _TOKENS.sub(without_comment, text).splitlines())


def count(root: Path = ROOT) -> Counter[str]:
    lines = Counter(dict.fromkeys(PARTS.values(), 0))
    part_of = {
        path: part
        for pattern, part in PARTS.items()
        for path in (*root.glob(pattern), *root.glob(f"{pattern}/**/*"))
    }
    for path, part in part_of.items():
        if path.suffix in _SUFFIXES and not path.name.startswith("test_"):
            lines[part] += code_lines(path.read_text())
    return lines


def hypervisor(lines: Counter[str], vendor: str) -> int:
    return sum(lines[part] for part in ("core", "x86", "boot", "IOMMUs", *FEATURES, vendor))


def main() -> None:
    lines = count()
    for folder, part in PARTS.items():
        print(f"{lines[part]:7,}  {part:16} {folder}")
    print()
    for vendor in VENDORS:
        whole = hypervisor(lines, vendor)
        base = whole - sum(lines[part] for part in FEATURES)
        print(f"{base:7,}  core, x86, boot, IOMMUs and {vendor}")
        print(f"{whole:7,}  the same with {', '.join(FEATURES)}; of at most {BUDGET:,}")


if __name__ == "__main__":
    main()

"""The image format, and what the image builder tells the service runtime."""

from .monitor import Config
from .schema import Constant, Described, Record, nested, octets, u32, u64
from .vault import Makeup

IMAGE_MAGIC = Constant(int.from_bytes(b"MiniBoxI", "little"), "Starts an image.")
IMAGE_VERSION = Constant(1, "The format of an image.")
IMAGE_REGIONS = Constant(256, "The most regions in an image.")

PROGRAM_END = Constant(0x7E00_0000_0000, "The program's memory, its stack too, lies below this.")
STACK_SIZE = Constant(32 << 20, "How far the stack grows down from `PROGRAM_END`.")
PIE_BASE = Constant(0x5555_5540_0000, "Where a position-independent program is placed.")
INTERPRETER_BASE = Constant(0x7DFF_F000_0000, "Where a program's interpreter is placed.")
BOOT_ADDRESS = Constant(0x7E80_0000_0000, "The `Boot` record and all that it points to, read-only.")
RUNTIME_BASE = Constant(0x7F00_0000_0000, "The runtime, which starts with its `RuntimeHeader`.")
DIRECT_ENTRY = Constant(RUNTIME_BASE + 32, "Where a direct call enters the runtime, with RCX set.")
STUB_DISTANCE = Constant(0x7000_0000, "How far above a page of code the stubs of its calls are.")
TRUSTED_BLOCK_SIZE = Constant(16384, "A trusted file has one SHA-256 digest for this many bytes.")
ROUTE_ANY_PORT = Constant(0x10000, "In place of a route's port: every one.")
ROUTE_ABSTRACT = Constant(0x10001, "In place of a route's port: every abstract Unix socket.")


class ImageHeader(Record):
    """The start of an image. Its `ImageRegion` records follow, in the order to add them."""

    magic: int = u64("`IMAGE_MAGIC`.")
    version: int = u32("`IMAGE_VERSION`.")
    region_count: int = u32("At most `IMAGE_REGIONS`.")
    config: Config = nested(Config)
    unpinned_offset: int = u64("Of the `Unpinned` data in the image, which is not added.")
    unpinned_size: int = u64("Zero if there is none.")


class ImageRegion(Record):
    """Pages to add to the MIEE, in ascending order."""

    address: int = u64("In the MIEE.")
    pages: int = u64()
    permissions: int = u64("`Permission` bits.")
    offset: int = u64("Of their contents in the image; a multiple of the page size.")


class RuntimeHeader(Record):
    """The runtime's entry points, for the `Config`."""

    entry: int = u64()
    syscall_entry: int = u64()
    upcall_entry: int = u64()
    upcall_frame: int = u64()


class Span(Record):
    """An array in the boot data."""

    address: int = u64("Of the first element, aligned to 8.")
    count: int = u64("How many elements.")


class BootSegment(Record):
    """A range of the program's memory. Segments ascend and do not overlap."""

    address: int = u64("Page-aligned.")
    pages: int = u64()
    present_pages: int = u64("How many of the first pages are in the image. The rest are zeros.")
    permissions: int = u64("`Permission` bits.")
    first_leaf: int = u64("If executable: the leaf of its first page. The others follow.")


class BootExtent(Record):
    """Where a range of the program's file can be read. Extents ascend and cover the file."""

    offset: int = u64("In the file.")
    size: int = u64()
    address: int = u64("In the boot data, or in a segment that is not writable.")


class DirectEdit(Record):
    """An instruction, or padding, that becomes a jump."""

    offset: int = u32("In the page.")
    size: int = u32()
    is_padding: int = u64("If not zero, the program itself has no instruction here.")
    difference: bytes = octets(8, "The exclusive or of the old bytes and the new.")


class DirectPage(Record):
    """A second version of a page of code, whose system calls jump into the runtime."""

    leaf: int = u32("Of the page as its file has it.")
    direct_leaf: int = u32("Of the edited page. The next is that of the stubs, filled with zeros.")
    edits: Span = nested(Span, "`DirectEdit` records.")
    stubs: Span = nested(Span, "Bytes.")


class NodeKind(Described):
    """What the identity says about a path."""

    PASSAGE = 0, "A folder on the way to what is trusted. Its other names are its handler's."
    FOLDER = 1, "A folder that holds its children and nothing else."
    FILE = 2, "A regular file with these contents."
    LINK = 3, "A symbolic link with this target."
    ABSENT = 4, "Nothing is there."
    CLOSED = 5, "Something that cannot be hashed, such as a device. It gives `EACCES`."
    PROTECTED = 6, "A protected folder."
    HANDLED = 7, "Its handler says what is there, and below."


class Handler(Described):
    """Where a route leads."""

    OS = 0, "To the OS, as far as the grants allow."
    REFUSE = 1, "Nowhere. A path or an address gives `EACCES`, and a stream is `/dev/null`."
    MEMORY = 2, "To files or sockets that exist only in the MIEE."
    METHODS = 3, "To the table of methods that the program supplies."
    CONSOLE = 4, "To the monitor's trusted console."


class Privacy(Described):
    """How near a path is to what the OS must not lead a program to."""

    NONE = 0, "Nothing of that kind lies below."
    ENCLOSES = 1, "Something does."
    WHOLE = 2, "It is of that kind, with all below it."


class TrustedNode(Record):
    """A path. The root is node 0, and each folder's children are together, sorted by name."""

    kind: int = u32("A `NodeKind`.")
    parent: int = u32("The root is its own parent.")
    name: int = u32("An offset in the names.")
    name_size: int = u32()
    first: int = u64("A folder's first child, a file's first digest, or a link's target's offset.")
    size: int = u64("How many children, or bytes in the file or the target.")
    first_code: int = u32("A file's first `TrustedCode`.")
    code_count: int = u32()
    handler: int = u32("The `Handler` of the most specific route that covers it.")
    privacy: int = u32("A `Privacy`. It is set only where there are routes for paths.")


class TrustedCode(Record):
    """Pages of a trusted file that may become executable. The last is filled with zeros."""

    page: int = u64("The first one's number in the file.")
    pages: int = u64()
    first_leaf: int = u64("Its leaf in the code tree. The others follow.")


class Trusted(Record):
    """The files that are part of the identity. With no nodes there are none."""

    nodes: Span = nested(Span, "`TrustedNode` records.")
    names: Span = nested(Span, "Bytes.")
    digests: Span = nested(Span, "Digests of blocks. A file's last block may be short.")
    code: Span = nested(Span, "`TrustedCode` records.")
    directory: Span = nested(
        Span, "Bytes: the first directory, if anything was found by a relative path; else none."
    )
    protected_folders: Span = nested(Span, "The numbers of their nodes, as four bytes each.")


class AddressRoute(Record):
    """A route for a socket address. The host decides before the port which is most specific."""

    host: bytes = octets(16, "An IPv6 address, or an IPv4 one mapped to that; else zeros.")
    any_host: int = u32()
    port: int = u32()
    handler: int = u32("A `Handler`.")
    unused: int = u32()


class Routes(Record):
    """The routes. Those for paths are in the trusted nodes."""

    addresses: Span = nested(Span, "`AddressRoute` records.")
    streams: tuple[int, ...] = u32("The `Handler` of each standard stream.", length=3)
    cover_paths: int = u32("Whether there is any for a path.")
    use_console: int = u64("Whether any leads to the console.")


class Boot(Record):
    """What the runtime needs to start the program."""

    flags: int = u64("`ConfigFlag` bits.")
    entry: int = u64("The program's first instruction.")
    program_headers: int = u64("For `AT_PHDR`.")
    program_header_count: int = u64("For `AT_PHNUM`.")
    heap: int = u64("The first program break; page-aligned.")
    argument_count: int = u64()
    environment_count: int = u64()
    unpinned: int = u64("If not zero, the OS call `unpinned` gives the arguments and environment.")
    strings: Span = nested(Span, "Bytes: the arguments, then the environment, each terminated.")
    executable: Span = nested(
        Span, "Bytes: the program's resolved path. A relative one starts at the first directory."
    )
    segments: Span = nested(Span, "`BootSegment` records.")
    extents: Span = nested(Span, "`BootExtent` records.")
    code_tree: Span = nested(
        Span,
        "Digests: twice as many as leaves, which are a power of two. The root is element 1, the "
        "children of n are 2n and 2n + 1, and the second half are the leaves.",
    )
    direct_pages: Span = nested(Span, "`DirectPage` records. There are none with `DEBUG`.")
    interpreter_base: int = u64("For `AT_BASE`; zero if the program is static.")
    interpreter_end: int = u64("The end of the interpreter's last segment.")
    interpreter_entry: int = u64("Where to start in place of `entry`, if there is an interpreter.")
    trusted: Trusted = nested(Trusted)
    routes: Routes = nested(Routes)
    owner: Span = nested(Span, "Bytes: the owner's public key as a P-256 point, or none.")
    makeup: Makeup = nested(Makeup, "Zeros unless there is a protected folder.")

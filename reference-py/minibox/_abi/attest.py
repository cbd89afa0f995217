"""How the service runtime uses the µTPM: for unpinned arguments, for evidence and for the program.

To extend a µPCR with some bytes is to extend it with their SHA-256 digest.
"""

from .monitor import DIGEST_SIZE
from .schema import Constant, Described, Record, octets, u32, u64
from .utpm import QUOTE_DATA_SIZE, QUOTE_SIGNATURE_SIZE, QuoteBody

PCR_ARGUMENTS = Constant(1, "Is extended with the `Unpinned` data, if there is any; else zero.")
PCR_OUTCOME = Constant(2, "Is extended with the `Outcome` as the program ends; until then, zero.")
PCR_PROGRAM = Constant(3, "This µPCR and those after it are the program's.")
NONCE_SIZE = Constant(QUOTE_DATA_SIZE, "The most bytes in a verifier's nonce.")
QUOTE_SIZE = Constant(QuoteBody.SIZE + QUOTE_SIGNATURE_SIZE, "Bytes in a signed quote.")
ARGUMENTS_SIZE = Constant(2 << 20, "The most that the strings may take, with 8 bytes for each.")


class Unpinned(Record):
    """Arguments and an environment outside the identity. The strings follow, each terminated."""

    argument_count: int = u32("With the zeroth, so at least one.")
    environment_count: int = u32()
    size: int = u32("Of the strings.")


class Domain(Described):
    """What sealed bytes are for. It precedes them in the blob's plain text, in 64 bits."""

    PROGRAM = 1, "The program's own, through the SDK or `/dev/minibox`."
    FOLDER_KEY = 2, "The runtime's, for a protected folder."


class Outcome(Record):
    """How a run ended. The data of the quote that goes with it is the nonce, filled with zeros."""

    ending: int = u32("`Ending.STATUS` or `Ending.SIGNAL`.")
    detail: int = u32("The status or the signal.")
    nonce_size: int = u32()
    output_refused: int = u32("One if the OS did not take, or get, all of the standard output.")
    output_size: int = u64("How many bytes it took.")
    output_digest: bytes = octets(DIGEST_SIZE, "SHA-256 of those bytes, in the order of writing.")

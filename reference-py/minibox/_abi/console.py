"""The trusted console: a line between the user and one MIEE, on a device that the OS cannot reach.

An MIEE takes the console with its first call, and holds it until it ends. The monitor then shows a
banner in reverse video, which no MIEE can produce, with the identity and a random code. Nothing
passes either way until the user has typed that code. So what was typed for an MIEE that has died
never reaches the next.
"""

from .schema import Constant

CONSOLE_CODE_SIZE = Constant(4, "How many letters, from a to z, the code in a banner has.")
CONSOLE_NO_KEY = Constant(0x100, "In place of a key: there is none.")

BANNER = b"\r\n\033[7mminibox: to talk to %b type %b\033[m\r\n"
"""It is filled with the identity in hex, and the code."""
PLAIN = frozenset(b"\b\t\n\r") | frozenset(range(0x20, 0x7F))
"""The bytes that an MIEE can show. Each of the others appears as a question mark."""

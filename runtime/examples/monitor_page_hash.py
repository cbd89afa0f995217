"""A monitor policy that is not safe: it gives the OS a page's hash, so as to merge equal pages.

No byte of the page leaves, and every invariant holds at every step. But the OS can test a guess.
"""

import hashlib

from minibox.model import Caller, Model, Refused, Status, hypercall


class PageHash(Model):
    @hypercall("RE", results="hash")
    def page_hash(self, caller: Caller, handle: int, address: int) -> int:
        for miee in self.miees.values():
            if miee.handle == handle and address in miee.pages:
                contents = self.ram.read(miee.pages[address].frame)
                return int.from_bytes(hashlib.sha256(contents).digest()[:8])
        raise Refused(Status.ADDRESS_EMPTY)

"""A monitor policy that is safe: an MIEE holds at most seven pages, and can ask how many it has."""

from minibox.model import Caller, Miee, Model, Refused, Status, hypercall

CAP = 7


class PageCap(Model):
    def donate(self, caller: Caller, handle: int, source: int, pages: int) -> None:
        for miee in self.miees.values():
            if miee.handle == handle and self.pages_held(miee) + pages > CAP:
                raise Refused(Status.NO_MEMORY)
        super().donate(caller, handle, source, pages)

    @hypercall("MIEE", results="pages")
    def pages_held(self, miee: Miee) -> int:
        return len(miee.spare) + len(miee.used)

"""The benchmark's relay, which here also records, alters, cuts or swallows what it carries."""

import contextlib
import socket
import struct
import sys

from harness import ROOT

sys.path.append(str(ROOT / "fl/python/tools/benchmark"))
import link
from link import free_port

__all__ = ["Relay", "free_port"]


class Relay(link.Relay):
    """`delay` is in seconds each way, and `rate` in bytes a second."""

    def __init__(self, target, delay=0.0, rate=1e12, record=False):
        self.recorded = bytearray() if record else None
        self.flip = False
        self.swallowed = set()
        super().__init__(target, delay, [link.Line(rate)], [link.Line(rate)])

    @property
    def carried(self):
        return [line.carried for line in (*self.outward, *self.homeward)]

    def deliver(self, sink, piece):
        if self.recorded is not None:
            self.recorded += piece
        if sink in self.swallowed:
            return
        if self.flip and piece:
            self.flip = False
            piece[-1] ^= 1
        super().deliver(sink, piece)

    def swallow(self):
        """As a firewall that has forgotten the connections: nothing passes, and nobody is told."""
        self.swallowed.update(self.ends)

    def cut(self):
        """Reset every connection, and lose what was on its way."""
        ends, self.ends = self.ends, []
        self.swallowed.update(ends)
        for end in ends:
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)
            end.close()

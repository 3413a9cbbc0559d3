"""A simulated link between parties: TCP relays on loopback that delay and pace what they carry.

It loses no packet, and has neither TCP's slow start nor the limit of its window.
"""

import collections
import contextlib
import mmap
import re
import secrets
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

LOOPBACK = "127.0.0.1"
PREFIXES = {"k": 1e3, "M": 1e6, "G": 1e9}
SLOWEST, FASTEST = 1e5, 1e10  # bits a second
LONGEST_ROUND_TRIP = 1.0  # seconds
PIECE_SECONDS = 0.002  # a relay takes in at most this much of the line's time at once
PIECE_BYTES = (1 << 10, 1 << 20)  # the least and the most that this may come to
QUEUED_PIECES = 16  # how many may wait for the line, before the sender has to


@dataclass(frozen=True)
class Link:
    rate: float  # bytes a second, in each direction
    delay: float  # seconds each way

    def __str__(self) -> str:
        return f"{8 * self.rate / 1e6:,g} Mbit/s each way, a round trip of {2e3 * self.delay:g} ms"


def parse_link(text: str) -> Link:
    """Read a speed and a round trip, such as `1Gbit/s,40ms`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kMG])bit/s, ?(\d+(?:\.\d+)?) ?ms", text)
    if match is None:
        raise ValueError("give a speed in kbit/s, Mbit/s or Gbit/s and a round trip: 1Gbit/s,40ms")
    bits, round_trip = float(match[1]) * PREFIXES[match[2]], float(match[3]) / 1e3
    if not SLOWEST <= bits <= FASTEST or round_trip > LONGEST_ROUND_TRIP:
        raise ValueError("the speed is from 100kbit/s to 10Gbit/s, and the round trip up to 1000ms")
    return Link(bits / 8, round_trip / 2)


class Line:
    """One direction of a party's access to the network, which all its connections share."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.carried = 0
        self.free_at = 0.0
        self.lock = threading.Lock()

    def book(self, length: int) -> float:
        """Queue that many more bytes, and return when the last of them will have passed."""
        with self.lock:
            self.carried += length
            self.free_at = max(self.free_at, time.monotonic()) + length / self.rate
            return self.free_at


class Pipe:
    """One direction of one connection. One thread reads into a ring of bytes, and another writes
    each piece out when it is due. Python runs once a piece, and the kernel does the copying."""

    def __init__(
        self, relay: "Relay", source: socket.socket, sink: socket.socket, lines: Sequence[Line]
    ) -> None:
        self.relay, self.source, self.sink, self.lines = relay, source, sink, lines
        rate = min(line.rate for line in lines)
        self.piece = int(min(max(rate * PIECE_SECONDS, PIECE_BYTES[0]), PIECE_BYTES[1]))
        in_flight = int(min(rate, FASTEST / 8) * relay.delay)
        self.ring = memoryview(
            mmap.mmap(-1, in_flight + QUEUED_PIECES * self.piece, mmap.MAP_PRIVATE)
        )
        self.held = 0  # the bytes of the ring that are not yet written out
        # When each piece is due, and its bytes. An empty piece is the end of the stream.
        self.pieces: collections.deque[tuple[float, memoryview]] = collections.deque()
        self.changed = threading.Condition()
        for work in (self.read, self.write):
            threading.Thread(target=work, daemon=True).start()

    def read(self) -> None:
        time.sleep(2 * self.relay.delay)  # TCP's handshake takes a round trip
        at, length = 0, 1
        while length > 0:
            with self.changed:
                self.changed.wait_for(lambda: self.held + self.piece <= len(self.ring))
            try:
                length = self.source.recv_into(self.ring[at : at + self.piece])
            except OSError:
                length = 0
            piece = self.ring[at : at + length]
            at = (at + length) % len(self.ring)
            due = max(line.book(length) for line in self.lines) + self.relay.delay
            with self.changed:
                self.held += length
                self.pieces.append((due, piece))
                self.changed.notify()

    def write(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.pieces)
                due, piece = self.pieces.popleft()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            with contextlib.suppress(OSError):  # if the receiver has gone, the bytes are lost
                self.relay.deliver(self.sink, piece)
            if not piece:
                return
            with self.changed:
                self.held -= len(piece)
                self.changed.notify()


class Relay:
    """Listens on `self.port`, and forwards each connection to the port `target`. The caller's
    bytes cross all the `outward` lines, and the answers all the `homeward` ones."""

    def __init__(
        self, target: int, delay: float, outward: Sequence[Line], homeward: Sequence[Line]
    ) -> None:
        self.target, self.delay = target, delay
        self.outward, self.homeward = outward, homeward
        self.ends: list[socket.socket] = []
        self.listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):  # which is how `close` ends this thread
            while True:
                near, _ = self.listener.accept()
                try:
                    far = socket.create_connection((LOOPBACK, self.target))
                except OSError:
                    near.close()
                    continue
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.ends += [near, far]
                Pipe(self, near, far, self.outward)
                Pipe(self, far, near, self.homeward)

    def deliver(self, sink: socket.socket, piece: memoryview) -> None:
        if piece:
            sink.sendall(piece)
        else:
            sink.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for end in (self.listener, *self.ends):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


def free_port() -> int:
    """A port below the range from which the system takes those of outgoing connections, so that
    none of them takes it before a party listens on it."""
    for _ in range(1000):
        port = 10000 + secrets.randbelow(20000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise OSError("no free port")

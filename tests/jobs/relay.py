"""A TCP relay on loopback that delays, limits, cuts or swallows what it carries."""

import contextlib
import os
import queue
import socket
import struct
import threading
import time


def free_port():
    """Below the range from which the system takes ports for connections."""
    for _ in range(1000):
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 20000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no free port")


class Rate:
    """A line's bytes a second, shared by whatever crosses it in one direction."""

    def __init__(self, rate):
        self.rate, self.free_at, self.lock = rate, 0.0, threading.Lock()

    def book(self, length):
        """When that many more bytes will have left."""
        with self.lock:
            self.free_at = max(self.free_at, time.monotonic()) + length / self.rate
            return self.free_at


class Relay:
    """Listens on `self.port`, and forwards to `target`. `delay` is in seconds each way."""

    def __init__(self, target, delay=0.0, rate=1e12, record=False):
        self.target, self.delay = target, delay
        self.rates = [Rate(rate), Rate(rate)]
        self.carried = [0, 0]
        self.recorded = bytearray() if record else None
        self.flip = False
        self.pairs, self.swallowed = [], set()
        self.door = socket.create_server(("127.0.0.1", 0))
        self.port = self.door.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.door.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self.pairs.append((near, far))
                for way, ends in enumerate([(near, far), (far, near)]):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    line = queue.Queue(256)
                    for work, end in zip([self.read, self.write], ends, strict=True):
                        threading.Thread(target=work, args=(end, line, way), daemon=True).start()

    def read(self, source, line, way):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 18):
                self.carried[way] += len(chunk)
                if self.recorded is not None:
                    self.recorded += chunk
                if self.flip:
                    self.flip, chunk = False, chunk[:-1] + bytes([chunk[-1] ^ 1])
                line.put((self.rates[way].book(len(chunk)) + self.delay, chunk))
        line.put((time.monotonic() + self.delay, b""))

    def write(self, sink, line, _):
        chunk = b"."
        while chunk:
            due, chunk = line.get()
            time.sleep(max(0, due - time.monotonic()))
            if sink not in self.swallowed:
                with contextlib.suppress(OSError):
                    sink.sendall(chunk) if chunk else sink.shutdown(socket.SHUT_WR)

    def swallow(self):
        """As a firewall that has forgotten the connections: nothing passes, and nobody is told."""
        self.swallowed.update(end for pair in self.pairs for end in pair)

    def cut(self):
        """Reset every connection, and lose what was on its way."""
        pairs, self.pairs = self.pairs, []
        for end in (end for pair in pairs for end in pair):
            self.swallowed.add(end)
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        with contextlib.suppress(OSError):
            self.door.shutdown(socket.SHUT_RDWR)
        self.door.close()
        self.cut()

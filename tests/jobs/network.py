"""Three machines on one: each party in its own network namespace, launched from a hostfile.

A namespace's only link is a TUN device. A thread here carries the packets between the devices, so
it can record them, and delay them without the kernel's netem.
"""

import collections
import ctypes
import fcntl
import os
import select
import shlex
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

PARTIES = ["arbiter", "guest", "host"]
SUBNET = "10.213.0"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
MTU = 65000  # few packets, so that Python keeps up

# Stands in for ssh. Open MPI tells machines apart by their names, and each needs its own /tmp.
AGENT = """#!/bin/sh
name={prefix}${{1##*.}}
shift
mkdir -p {folder}/$name
TMPDIR={folder}/$name exec ip netns exec $name unshare --uts sh -c "
    echo $name >/proc/sys/kernel/hostname; $*"
"""


class Unavailable(Exception):
    """This user or this kernel cannot make the network."""


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


def open_device(namespace):
    """Run it in a thread of its own, which it moves into the namespace."""
    with open(f"/run/netns/{namespace}") as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), "setns")
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    return device


class Network:
    def __init__(self, folder, record=False):
        self.folder = folder
        self.delay = 0.0  # seconds, each way
        self.packets = [] if record else None
        self.bytes = collections.Counter()  # by (sender, receiver), IP and TCP headers included
        self.prefix = f"vfl{os.getpid()}-"
        self.namespaces, self.devices = [], []
        self.stopping = False
        self.carrier = threading.Thread(target=self.carry)

    def __enter__(self):
        try:
            for number in range(1, len(PARTIES) + 1):
                self.add_machine(f"{self.prefix}{number}", f"{SUBNET}.{number}/24")
        except (OSError, subprocess.CalledProcessError) as error:
            self.__exit__()
            raise Unavailable(f"network namespaces need root, iproute2 and TUN: {error}") from error
        self.carrier.start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        if self.carrier.is_alive():
            self.carrier.join()
        for device in self.devices:
            os.close(device)
        for namespace in self.namespaces:
            ip("netns", "delete", namespace)

    def add_machine(self, name, address):
        ip("netns", "add", name)
        self.namespaces.append(name)
        with ThreadPoolExecutor(1) as thread:
            self.devices.append(thread.submit(open_device, name).result())
        ip("-n", name, "address", "add", address, "dev", "wire")
        ip("-n", name, "link", "set", "dev", "wire", "mtu", str(MTU), "up")
        ip("-n", name, "link", "set", "dev", "lo", "up")

    def carry(self):
        travelling = collections.deque()
        while not self.stopping:
            wait = max(travelling[0][0] - time.monotonic(), 0) if travelling else 0.05
            for device in select.select(self.devices, [], [], wait)[0]:
                packet = os.read(device, MTU)
                sender, receiver = self.devices.index(device), packet[19] - 1
                if packet[0] >> 4 == 4 and 0 <= receiver < len(PARTIES):
                    travelling.append((time.monotonic() + self.delay, receiver, packet))
                    self.bytes[PARTIES[sender], PARTIES[receiver]] += len(packet)
                    if self.packets is not None:
                        self.packets.append(packet)
            while travelling and travelling[0][0] <= time.monotonic():
                _, receiver, packet = travelling.popleft()
                os.write(self.devices[receiver], packet)

    def run(self, command):
        """Run it as three ranks. Each logs to PARTY.log, as docs/deployment.md advises."""
        agent = self.folder / "agent"
        agent.write_text(AGENT.format(prefix=self.prefix, folder=shlex.quote(str(self.folder))))
        agent.chmod(0o700)
        (self.folder / "hostfile").write_text("".join(f"{SUBNET}.{i} slots=1\n" for i in (1, 2, 3)))
        launch = ["ip", "netns", "exec", self.namespaces[0], "mpirun", "--allow-run-as-root"]
        launch += ["--hostfile", "hostfile", "--bind-to", "none", "--mca", "plm_rsh_agent", agent]
        launch += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
        for party in PARTIES:
            line = f"exec {shlex.join(map(str, command))} >{party}.log 2>&1"
            launch += ["-np", "1", "sh", "-c", line, ":"]
        done = subprocess.run(
            launch[:-1], cwd=self.folder, capture_output=True, text=True, timeout=600
        )
        logs = "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))
        if done.returncode != 0:
            raise RuntimeError(f"exit status {done.returncode}\n{done.stderr}{logs}")
        return logs

"""Hosts on one machine: namespaces with their own network, name and mounts, on one switch.

They need no privilege, reach nothing outside, and go when the process that made them ends.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.process import BenchError, run

INTERFACE = "wire"
# Interfaces that are added afterwards are still listed before the wire.
LATE_INDEX = 100
# Of the bytes on an Ethernet with the usual MTU, this share is TCP's payload.
PAYLOAD_SHARE = 1448 / 1514


@dataclass(frozen=True)
class Host:
    name: str
    pid: int  # of a process that holds its namespaces

    def enter(self, folder: Path | None = None) -> list[str]:
        """The words that run a command there, in `folder` or else the current one."""
        nsenter = ["nsenter", "--user", "--preserve-credentials", *self.namespaces()]
        return [*nsenter, "env", f"--chdir={folder or Path.cwd()}"]

    def namespaces(self) -> list[str]:
        return ["--net", "--uts", "--mount", f"--target={self.pid}"]

    def shell(self, script: str) -> str:
        path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
        return run([*self.enter(), "sh", "-ec", script], {"PATH": path})


@dataclass(frozen=True)
class Network:
    switch: Host
    hosts: list[Host]
    folder: Path

    @property
    def remote_shell(self) -> Path:
        """Stands in for ssh between the hosts. Each has a home folder of its own."""
        return self.folder / "remote-shell"

    def home(self, host: Host) -> Path:
        return self.folder / host.name

    def names(self, host: Host) -> Path:
        """Its /etc/hosts, which may be rewritten."""
        return self.folder / f"{host.name}.names"

    def limit(self, bits_per_second: int, burst: str = "128kb") -> None:
        """Slows each host's link, in both directions."""
        bucket = f"root tbf rate {bits_per_second}bit burst {burst} latency 50ms"
        for host in self.hosts:
            host.shell(f"tc qdisc replace dev {INTERFACE} {bucket}")
            if len(self.hosts) > 2:  # else nothing can arrive faster than it left
                self.switch.shell(f"tc qdisc replace dev {host.name} {bucket}")


def ipv4_address(index: int) -> str:
    return f"192.0.2.{index + 1}"


def ipv6_address(index: int) -> str:
    return f"2001:db8::{index + 1}"


def _hold(stack: ExitStack, name: str, way_in: list[str]) -> Host:
    """The namespaces last until the holder's input closes."""
    command = [*way_in, "--net", "--uts", "--mount", "sh", "-c", f"hostname {name} && echo && cat"]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stack.enter_context(holder)
    if holder.stdout is None or not holder.stdout.readline():
        raise BenchError("cannot make namespaces; this needs root or unprivileged user namespaces")
    return Host(name, holder.pid)


def _write_remote_shell(network: Network) -> None:
    lines = [
        "#!/bin/sh",
        'while [ "${1#-}" != "$1" ]; do shift; done',
        "to=$1; shift",
        "case $to in",
    ]
    for host in network.hosts:
        there = f"nsenter {' '.join(host.namespaces())} env HOME='{network.home(host)}'"
        lines.append(f'{host.name}) exec {there} sh -c "$*" ;;')
    network.remote_shell.write_text("\n".join([*lines, "esac", "exit 255", ""]))
    network.remote_shell.chmod(0o700)


@contextmanager
def make_network(count: int, ip_version: int = 4) -> Iterator[Network]:
    address = ipv4_address if ip_version == 4 else ipv6_address
    mask = "/24" if ip_version == 4 else "/64 nodad"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        switch = _hold(stack, "switch", ["unshare", "--user", "--map-root-user"])
        hosts = [_hold(stack, f"host{i}", [*switch.enter(), "unshare"]) for i in range(count)]
        network = Network(switch, hosts, folder)
        names = ["127.0.0.1 localhost", *(f"{address(i)} {h.name}" for i, h in enumerate(hosts))]

        switch.shell("ip link set lo up; ip link add hub up type bridge mcast_snooping 0")
        for i, host in enumerate(hosts):
            network.home(host).mkdir()
            network.names(host).write_text("\n".join([*names, ""]))
            switch.shell(
                f"ip link add {host.name} index {LATE_INDEX + i} up master hub "
                f"type veth peer {INTERFACE} index {LATE_INDEX} netns {host.pid}"
            )
            host.shell(
                f"ip link set lo up; ip link set {INTERFACE} up\n"
                f"ip address add {address(i)}{mask} dev {INTERFACE}\n"
                f"mount --no-mtab --bind '{network.names(host)}' /etc/hosts"
            )
        _write_remote_shell(network)
        yield network

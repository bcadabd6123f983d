"""Four hosts that a test makes for itself, and the traps that real ones set."""

import re

from harness import BIN, PLAIT, finish

from bench.network import INTERFACE, ipv4_address, ipv6_address

HOSTS, RANKS = 4, 8
MEMBER = BIN / "hosts_member"
ROOT = "host0:29400"
SECRET = {"PLAIT_TOKEN": "the same on every host"}

# Words that put a rank in PID, IPC and mount namespaces of its own.
APART = ["unshare", "--pid", "--ipc", "--mount-proc", "--kill-child"]


class Cluster:
    def __init__(self, box, network, ip_version):
        self.box, self.network, self.hosts = box, network, network.hosts
        self.address = ipv4_address if ip_version == 4 else ipv6_address

    def start(self, host, *command, **variables):
        """With the host's own home folder, and no variable of plait's but those given."""
        home = self.network.home(host)
        env = {"HOME": str(home), "PLAIT_IFNAME": None, **variables}
        return self.box.start(*host.enter(home), *command, env=env)

    def start_node(self, node, *program, root=ROOT, nodes=HOSTS, **variables):
        place = ["--nnodes", nodes, "--node-rank", node, "--root", root]
        return self.start(self.hosts[node], PLAIT, "run", "-n", 2, *place, *program, **variables)

    def plait_run(self, *program, **options):
        return [finish(p) for p in [self.start_node(n, *program, **options) for n in range(HOSTS)]]

    def resolve_own_names_to_loopback(self):
        """As Debian's installer does."""
        for i, host in enumerate(self.hosts):
            names = self.network.names(host)
            own = f"{self.address(i)} {host.name}"
            names.write_text(names.read_text().replace(own, f"127.0.1.1 {host.name}"))

    def add_decoy_bridges(self):
        """More than a process listens on, up, and listed before the wire. Some have one address on
        every host, and the others lie on subnets in which no other host answers."""
        for i, host in enumerate(self.hosts):
            script = []
            for n, name in enumerate(["docker0", "br0", "lxdbr0", "podman0", "overlay"]):
                script += [
                    f"ip link add {name} up type bridge",
                    f"ip link add guest{n} up master {name} type veth peer inside{n}",
                    f"ip link set inside{n} up",
                    f"ip address add 172.{17 + n}.0.{1 + i * (n % 2)}/16 dev {name}",
                ]
            host.shell("\n".join(script))

    def spoil_dev_shm(self):
        for host in self.hosts[::2]:
            host.shell("mount -t tmpfs -o ro none /dev/shm")
        for host in self.hosts[1::2]:
            host.shell(
                "mount -t tmpfs -o size=4k none /dev/shm; head -c 4096 /dev/zero >/dev/shm/full"
            )

    def set_every_trap(self):
        self.resolve_own_names_to_loopback()
        self.add_decoy_bridges()
        self.spoil_dev_shm()

    def drop_packets(self, source, target):
        """Silently, as a firewall does."""
        nowhere = f"{self.address(target)} lladdr 02:00:00:00:00:99 dev {INTERFACE}"
        self.hosts[source].shell(f"ip neighbour replace {nowhere}")


def check_all_are_right(results):
    report = "\n".join(result.stderr for result in results)
    assert [result.returncode for result in results] == [0] * len(results), report
    ranks = re.findall(r"rank (\d+) is right", "".join(result.stdout for result in results))
    assert sorted(map(int, ranks)) == list(range(RANKS)), report

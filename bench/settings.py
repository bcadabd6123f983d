"""The ways in which each MPI is run. No one of them is best everywhere, so all are tried."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from bench.network import INTERFACE, Network
from bench.peers import Peer

Variables = dict[str, str]


class Arena(Enum):
    SHARED_MEMORY = "shm"  # a core for each rank
    TCP = "tcp"
    CROWDED = "crowded"  # shared memory, with all ranks on two cores
    RECOVERY = "recovery"  # the same, and a rank dies
    HOSTS = "hosts"  # on two cores too, in network namespaces

    @property
    def is_crowded(self) -> bool:
        return self in (Arena.CROWDED, Arena.RECOVERY, Arena.HOSTS)


@dataclass(frozen=True)
class Setting:
    peer: Peer
    arena: Arena
    tweaks: tuple[str, ...]
    variables: Variables
    strong: bool  # among the few that a quick run keeps
    network: Network | None = None  # over whose hosts the ranks are spread

    @property
    def name(self) -> str:
        return "+".join((self.peer.name, *self.tweaks))

    @property
    def driver_mode(self) -> str:
        if not self.arena.is_crowded:
            return "alone"
        return "pinned" if "pinned" in self.tweaks else "crowded"

    def mpirun(self, ranks: int) -> list[str]:
        binding = "none" if self.arena.is_crowded else "core"
        if self.peer.family == "mpich":
            options = ["-hosts", "127.0.0.1", "-iface", "lo", "-bind-to", binding]
        else:
            options = ["--allow-run-as-root", "--bind-to", binding]
            options += ["--oversubscribe"] if self.arena.is_crowded else []
            options += ["--with-ft", "ulfm"] if self.arena is Arena.RECOVERY else []
        if self.network is None:
            return [str(self.peer.mpirun), *options, "-n", str(ranks)]
        hosts = self.network.hosts
        options += ["--host", ",".join(f"{host.name}:{ranks // len(hosts)}" for host in hosts)]
        # A daemon's own session would be a scheduling group, whose ranks yield only to each other.
        options.append("--leave-session-attached")
        agent = "OMPI_MCA_plm_rsh_agent" if self.peer.major < 5 else "PRTE_MCA_plm_ssh_agent"
        way_in = [*hosts[0].enter(), f"{agent}={self.network.remote_shell}"]
        return [*way_in, str(self.peer.mpirun), *options, "-n", str(ranks)]


# Large scratch buffers come from huge pages and are kept, not faulted in again on every call.
MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=4000000000"
}
PLAIT_ON_LOOPBACK = {"PLAIT_IFNAME": "lo"}
UCX_ON_LOOPBACK = {"UCX_NET_DEVICES": "lo"}

# Each entry is a set of tweaks; a star marks the strong ones.
COMBINATIONS = {
    ("openmpi", Arena.SHARED_MEMORY): [
        "",
        "malloc eager",
        "malloc eager two-copy *",
        "malloc eager two-copy coll-sm *",
        "malloc eager ring *",
        "malloc ucx",
    ],
    ("openmpi", Arena.TCP): ["", "malloc eager *", "malloc eager ring *", "malloc ucx"],
    ("openmpi", Arena.CROWDED): [
        "",
        "malloc eager *",
        "malloc eager pinned *",
        "malloc eager two-copy pinned",
    ],
    ("openmpi", Arena.RECOVERY): ["", "tick *"],
    ("openmpi", Arena.HOSTS): [
        "malloc eager flat *",
        "malloc eager flat ring",
        "malloc eager han *",
    ],
    ("mpich", Arena.SHARED_MEMORY): ["", "malloc", "malloc release-gather *", "malloc ucx"],
    ("mpich", Arena.TCP): ["", "malloc *"],
    ("mpich", Arena.CROWDED): [],  # it never yields, so every step would take a time slice
    ("mpich", Arena.HOSTS): [],
}


def _mca(**parameters: str | int) -> Variables:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def _ucx(arena: Arena) -> Variables:
    return {**UCX_ON_LOOPBACK, "UCX_TLS": "tcp,self" if arena is Arena.TCP else "sm,self"}


def _open_mpi(peer: Peer, arena: Arena) -> tuple[Variables, dict[str, Variables]]:
    """What every run gets, and what each tweak adds."""
    shared_memory = "vader" if peer.major < 5 else "sm"
    link = "tcp" if arena in (Arena.TCP, Arena.HOSTS) else shared_memory
    interface = INTERFACE if arena is Arena.HOSTS else "lo"
    base = _mca(
        pml="ob1",
        btl=f"{shared_memory},tcp,self" if arena is Arena.HOSTS else f"{link},self",
        btl_tcp_if_include=interface,
        mpi_yield_when_idle=int(arena.is_crowded),
    )
    if peer.major < 5:  # later launchers refuse this, and on one host connect to nothing anyway
        base |= _mca(oob_tcp_if_include=interface)
    # By default a message of 4 KiB, with its header, just misses the eager path.
    eager = 256 << 10 if link == "tcp" else 32 << 10
    limits = {f"btl_{link}_eager_limit": eager, f"btl_{link}_rndv_eager_limit": eager}
    if link == "tcp":
        limits["btl_tcp_max_send_size"] = 1 << 20
    two_copy = _mca(btl_vader_single_copy_mechanism="none") if peer.major < 5 else _mca(smsc="^cma")
    return base, {
        "eager": _mca(**limits),
        "two-copy": two_copy,
        "coll-sm": _mca(coll_sm_priority=100),
        "han": _mca(coll_han_priority=100),  # hierarchical
        "flat": _mca(coll="^han"),
        "ring": _mca(coll_tuned_use_dynamic_rules=1, coll_tuned_allreduce_algorithm=5),
        "ucx": _mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any") | _ucx(arena),
        # By default it looks for news of a death only every 10 ms.
        "tick": _mca(mpi_event_tick_rate=100),
        "pinned": {},  # the driver does it
    }


def _mpich(arena: Arena) -> tuple[Variables, dict[str, Variables]]:
    """Ranks that MPICH takes to be on different hosts talk through UCX, not its own queues."""
    through_ucx = {"MPIR_CVAR_NOLOCAL": "1"}
    base = _ucx(arena) | (through_ucx if arena is Arena.TCP else {})
    release_gather = {
        f"MPIR_CVAR_{operation}_POSIX_INTRA_ALGORITHM": "release_gather"
        for operation in ("ALLREDUCE", "REDUCE", "BCAST", "BARRIER")
    }
    return base, {"ucx": through_ucx, "release-gather": release_gather}


def settings_of(peer: Peer, arena: Arena) -> Iterator[Setting]:
    if arena is Arena.RECOVERY and not peer.has_ulfm:
        return
    base, tweaks = _mpich(arena) if peer.family == "mpich" else _open_mpi(peer, arena)
    tweaks["malloc"] = MALLOC
    base |= PLAIT_ON_LOOPBACK | ({"PLAIT_TRANSPORTS": "tcp"} if arena is Arena.TCP else {})
    base |= {"PLAIT_IFNAME": INTERFACE} if arena is Arena.HOSTS else {}
    for combination in COMBINATIONS[peer.family, arena]:
        names = tuple(combination.removesuffix("*").split())
        variables = base | {key: value for name in names for key, value in tweaks[name].items()}
        yield Setting(peer, arena, names, variables, strong=combination.endswith("*"))

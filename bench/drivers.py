"""Builds the C programs, once for each MPI. They load whatever libplait.so was built last."""

from dataclasses import dataclass
from pathlib import Path

from bench.peers import Peer
from bench.process import run

SOURCES = Path(__file__).resolve().parent / "driver"
INCLUDE = SOURCES.parent.parent / "include"
WORKLOAD_PARTS = ("workload", "values", "calls_plait")


@dataclass(frozen=True)
class Drivers:
    build: Path

    @property
    def plait(self) -> Path:
        return self.build / "bin" / "plait"

    @property
    def nccl(self) -> Path:
        return self.build / "lib" / "plait" / "libnccl.so.2"

    def versus(self, peer: Peer) -> Path:
        return self._program("versus", ("gate", "calls_mpi", *WORKLOAD_PARTS), peer)

    def first_mpi(self, peer: Peer) -> Path:
        return self._program("first_mpi", (), peer, with_plait=False)

    def first_plait(self) -> Path:
        return self._program("first_plait", (), None)

    def recovery_mpi(self, peer: Peer) -> Path:
        return self._program("recovery_mpi", ("recovery",), peer, with_plait=False)

    def recovery_plait(self) -> Path:
        return self._program("recovery_plait", ("recovery",), None)

    def messages(self) -> Path:
        return self._program("messages", (), None)

    def joining(self) -> Path:
        return self._program("joining", (), None)

    def c_calls(self) -> Path:
        return self._program("c_calls", (), None, flags=("-shared", "-fPIC"))

    def footprint(self) -> Path:
        return self._program("footprint", WORKLOAD_PARTS, None)

    def nccl_call(self) -> Path:
        flags = (f"-I{INCLUDE.parent}/compat", str(self.nccl), f"-Wl,-rpath,{self.nccl.parent}")
        return self._program("nccl_call", (), None, flags=flags)

    def _program(
        self,
        name: str,
        parts: tuple[str, ...],
        peer: Peer | None,
        with_plait: bool = True,
        flags: tuple[str, ...] = (),
    ) -> Path:
        program = self.build / "bench" / (peer.name if peer else "plait") / name
        inputs = [Path(__file__), *SOURCES.iterdir(), *INCLUDE.glob("plait/*.h")]
        if program.exists() and all(i.stat().st_mtime < program.stat().st_mtime for i in inputs):
            return program

        program.parent.mkdir(parents=True, exist_ok=True)
        command = [str(peer.mpicc) if peer else "cc", "-o", str(program), f"-I{INCLUDE}"]
        command += ["-std=c11", "-D_GNU_SOURCE", "-O2", "-g"]
        command += [str(SOURCES / f"{part}.c") for part in (name, *parts)]
        command += flags
        if with_plait:
            command += [f"-L{self.build}/lib", f"-Wl,-rpath,{self.build}/lib", "-lplait"]
        if peer:
            command.append(f"-Wl,-rpath,{peer.mpicc.parent.parent}/lib")
        # conda's wrappers would look for conda's own compiler.
        run(command, {"OMPI_CC": "cc", "MPICH_CC": "cc"})
        return program

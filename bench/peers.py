"""Finds the MPI installations to compare with."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.process import BenchError, run

FAMILIES = {"openmpi": "Open MPI", "mpich": "MPICH"}
CONDA_MAJOR_VERSION = 5


@dataclass(frozen=True)
class Peer:
    family: str
    version: str
    mpicc: Path
    mpirun: Path

    @property
    def name(self) -> str:
        return f"{self.family}-{self.version}"

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def has_ulfm(self) -> bool:
        """Whether it can go on after a rank dies."""
        return self.family == "openmpi" and self.major >= 5


def find_peers() -> list[Peer]:
    """The system's MPIs, and conda-forge's newer ones where micromamba can fetch them."""
    peers = [_system_peer(family) for family in FAMILIES]
    if shutil.which("micromamba"):
        peers += [_conda_peer(family) for family in FAMILIES]
    else:
        print("Without micromamba on PATH, only the system's MPIs take part.", file=sys.stderr)
    return list({peer.name: peer for peer in peers}.values())


def _system_peer(family: str) -> Peer:
    mpicc, mpirun = shutil.which(f"mpicc.{family}"), shutil.which(f"mpirun.{family}")
    if mpicc is None or mpirun is None:
        raise BenchError(f"mpicc.{family} or mpirun.{family} is not on PATH; install {family}")
    return _peer(family, Path(mpicc), Path(mpirun))


def _conda_peer(family: str) -> Peer:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "plait" / "peers" / f"{family}{CONDA_MAJOR_VERSION}"
    mpirun = prefix / "bin" / "mpirun"
    if not mpirun.exists():
        package = f"{family}={CONDA_MAJOR_VERSION}"
        print(f"Installing {package} from conda-forge into {prefix}", file=sys.stderr)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(["micromamba", "create", "--yes", "--prefix", str(prefix), *channel, package])
    return _peer(family, prefix / "bin" / "mpicc", mpirun)


def _peer(family: str, mpicc: Path, mpirun: Path) -> Peer:
    version = re.search(r"\d+\.\d+(\.\d+)?", run([mpirun, "--version"]))
    if version is None:
        raise BenchError(f"{mpirun} --version shows no version")
    return Peer(family, version.group(), mpicc, mpirun)

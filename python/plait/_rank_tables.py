"""HCCL rank tables: JSON files that list each rank's server, device and addresses."""

import os
from dataclasses import dataclass

from plait import _core


@dataclass(frozen=True)
class RankEntry:
    """What the table leaves out is "" for text, 0 for a port and -1 for the device."""

    server_id: str
    host_ip: str
    device_ip: str
    backup_ip: str
    server: int  # from 0, in file order
    device_id: int
    host_port: int
    device_port: int
    backup_port: int


def read_rank_table(path: str | os.PathLike[str] | None = None) -> list[RankEntry]:
    """The entries, by rank, of this table or of the one that RANK_TABLE_FILE names."""
    return [RankEntry(*row) for row in _core.rank_table(None if path is None else os.fspath(path))]

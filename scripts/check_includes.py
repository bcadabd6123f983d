"""Checks that the given C files include only their own layer and the layers below it."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Folders of src/, from the top down. Those that share a line do not include each other.
LAYERS = (
    ("kv", "matmul"),
    ("collective", "transfer"),
    ("comm",),
    ("transport",),
    ("device",),
    ("kernel",),
    ("base",),
)
DEPTH = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def resolve(source: Path, name: str) -> Path | None:
    """The project's file that an include names; None for a system header."""
    for folder in (source.parent, Path(source.parts[0]), Path("include"), Path("src"), Path()):
        if (folder / name).is_file():
            return Path(os.path.normpath(folder / name))
    return None


def objection(source: Path, header: Path) -> str | None:
    part = source.parts[0]
    if part == "tests" or header.parts[0] == "include":
        return None
    if header.parts[0] != part:
        return f"{part}/ may include only its own headers and <plait/...>"
    if part != "src":
        return None
    ours, theirs = source.parts[1], header.parts[1]
    for folder in (ours, theirs):
        if folder not in DEPTH:
            return f"src/{folder} is not in the list of layers in {sys.argv[0]}"
    if ours != theirs and DEPTH[theirs] <= DEPTH[ours]:
        return f"src/{theirs} is not below src/{ours}"
    return None


def faults(source: Path) -> Iterator[str]:
    for number, line in enumerate(source.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        header = resolve(source, include[1]) if include else None
        if header and (reason := objection(source, header)):
            yield f"{source}:{number}: includes {header}, but {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or 0)

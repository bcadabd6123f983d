"""Describes the package in a build folder, so that PyTorch finds its entry points there too."""

import sys
import tomllib
from pathlib import Path


def write_dist_info(version: str, site: Path) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    lines = []
    for group, entries in project.get("entry-points", {}).items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    folder = site / "plait.dist-info"
    folder.mkdir(exist_ok=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: plait\nVersion: {version}\n")
    (folder / "entry_points.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    write_dist_info(sys.argv[1], Path(sys.argv[2]))

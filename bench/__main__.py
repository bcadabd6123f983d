"""The command line of the benchmark."""

import argparse
import re
import sys
from pathlib import Path

from bench.chart import as_headline_svg, as_svg
from bench.drivers import Drivers
from bench.hosts import LINK_MBIT
from bench.machine import describe_machine
from bench.parts import PARTS, Request
from bench.process import BenchError
from bench.report import as_json, as_markdown
from bench.results import Results
from bench.rows import KIB, MIB

ROW_NAMES = [name for part in PARTS for name in part.row_names]
REPORTS = {
    "results.json": as_json,
    "results.md": as_markdown,
    "results.svg": as_svg,
    "headline.svg": as_headline_svg,
}


def row_list(text: str) -> list[str]:
    for name in text.split(","):
        if name not in ROW_NAMES:
            raise argparse.ArgumentTypeError(f"no row {name!r}; there are {', '.join(ROW_NAMES)}")
    return text.split(",")


def size_list(text: str) -> list[int]:
    sizes = []
    for word in text.split(","):
        match = re.fullmatch(r"(\d+)([KM]?)", word.upper())
        size = int(match[1]) * {"": 1, "K": KIB, "M": MIB}[match[2]] if match else 0
        if size < 8 or size % 4 != 0:
            raise argparse.ArgumentTypeError(f"{word!r} is not a size such as 8, 4K or 16M")
        sizes.append(size)
    return sizes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description="Times plait beside its peers. Lists are separated by commas.",
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="plait's build folder; results go there")
    add("--rows", type=row_list, default=ROW_NAMES, help=f"any of: {', '.join(ROW_NAMES)}")
    add("--sizes", type=size_list, help="instead of each row's own, such as 8,4K,16M")
    add("--peers", help="only settings whose names contain one of these, such as mpich-5,ucx")
    add("--python", default=sys.executable, help="an interpreter that has PyTorch")
    add("--link-mbit", type=int, default=LINK_MBIT, help="the rate of each link between hosts")
    add("--quick", action="store_true", help="short runs, against the strongest settings only")
    return parser.parse_args()


def save(results: Results, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, render in REPORTS.items():
        (folder / name).write_text(render(results), encoding="utf-8")


def main() -> None:
    options = parse_arguments()
    if not (options.build / "lib" / "libplait.so").exists():
        sys.exit(f"bench: {options.build} holds no libplait.so; run make first")
    request = Request(
        Drivers(options.build.resolve()),
        options.rows,
        options.sizes,
        options.peers.split(",") if options.peers else None,
        options.python,
        options.link_mbit,
        options.quick,
    )
    results = Results(describe_machine() + (", a quick run" if options.quick else ""))
    folder = options.build / "bench"
    failures = []
    for part in (part for part in PARTS if request.has_any(part.row_names)):
        try:
            results.parts[part.title] = part.measure(request)
        except BenchError as error:  # the other parts are still worth having
            failures.append(f"bench: {part.title}: {error}")
        save(results, folder)

    print(f"\n{as_markdown(results)}\nWrote {', '.join(REPORTS)} in {folder}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()

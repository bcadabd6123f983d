"""Runs clang-tidy on the given files, in parallel: tidy.py BUILD_FOLDER NODES FILE...

NODES is how many states the static analyser may explore from each function.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Other targets would see nothing in these files but a false #if.
TARGETS = {"neon.c": "aarch64-linux-gnu"}
GCC_ONLY_OPTION = " -mstringop-strategy=libcall"


def compiler_options(source: Path, build: Path, built: set[Path]) -> list[str]:
    """From CMake where it builds the file; it builds neither the benchmark nor users' programs."""
    if source.resolve() in built:
        target = TARGETS.get(source.name)
        return ["-p", str(build), *([f"--extra-arg=--target={target}"] if target else [])]
    options = ["--", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-Iinclude", "-Icompat"]
    options.append("-std=c++11" if source.suffix == ".cpp" else "-std=c11")
    if source.parts[0] == "bench":
        mpi = subprocess.check_output(["pkg-config", "--cflags-only-I", "mpich"], text=True)
        options += [f"-isystem{flag.removeprefix('-I')}" for flag in mpi.split()]
    return options


def main() -> None:
    folder, nodes, *files = sys.argv[1:]
    build, sources = Path(folder), [Path(file) for file in files]
    budget = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={nodes}"]
    tidy = ["clang-tidy", "--quiet", *(f"--extra-arg={word}" for word in budget)]
    database = (build / "compile_commands.json").read_text().replace(GCC_ONLY_OPTION, "")
    build = build / "tidy"
    build.mkdir(exist_ok=True)
    (build / "compile_commands.json").write_text(database)
    built = {Path(entry["file"]).resolve() for entry in json.loads(database)}
    # A check against a vendor's header is built only where that header is installed.
    sources = [s for s in sources if s.parent.name != "checks" or s.resolve() in built]

    def is_clean(source: Path) -> bool:
        command = [*tidy, str(source), *compiler_options(source, build, built)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    sys.exit(clean != len(sources))


if __name__ == "__main__":
    main()

"""Uses an installed copy of plait as another project would. CTest sets the variables."""

import os
import re
import subprocess
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"
HEADERS = sorted((Path(__file__).parents[2] / "include" / "plait").glob("*.h"))
CMAKE = os.environ["CMAKE"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", *os.environ["CFLAGS"].split()]
COMPILERS = {
    "c": [os.environ["CC"], "-std=c11", *STRICT],
    "cpp": ["c++", "-std=c++11", *STRICT],
}


def run(*command, **variables):
    done = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved, so that no absolute path in it can work."""
    folder = tmp_path_factory.mktemp("install")
    run(CMAKE, "--install", os.environ["BUILD_FOLDER"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (path,) = prefix.rglob("libplait.so")
    return path


def pkg_config(library, *options):
    return run("pkg-config", *options, "plait", PKG_CONFIG_PATH=library.parent / "pkgconfig")


def assert_sums_on_three_ranks(prefix, program):
    assert run(prefix / "bin" / "plait", "run", "-n", "3", program).count("sum 6\n") == 3


def test_command_loads_the_installed_library(prefix, library):
    loaded = re.search(r"libplait\S* => (\S+)", run("ldd", prefix / "bin" / "plait"))
    assert Path(loaded[1]).resolve() == library.resolve()


def test_command_and_pkg_config_agree_on_the_version(prefix, library):
    version = pkg_config(library, "--modversion").strip()
    assert version in run(prefix / "bin" / "plait", "--version").split()


@pytest.mark.parametrize("language", COMPILERS)
def test_program_builds_with_pkg_config(prefix, library, language, tmp_path):
    flags = [*pkg_config(library, "--cflags", "--libs").split(), f"-Wl,-rpath,{library.parent}"]
    run(*COMPILERS[language], CONSUMER / f"sum.{language}", "-o", tmp_path / "sum", *flags)
    assert_sums_on_three_ranks(prefix, tmp_path / "sum")


def test_programs_build_with_find_package(prefix, tmp_path):
    run(CMAKE, "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path)
    for language in COMPILERS:
        assert_sums_on_three_ranks(prefix, tmp_path / f"sum_{language}")


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("header", [path.name for path in HEADERS])
def test_header_compiles_alone(prefix, header, language, tmp_path):
    source = tmp_path / f"alone.{language}"
    source.write_text(f"#include <plait/{header}>\n")
    run(*COMPILERS[language], "-fsyntax-only", f"-I{prefix}/include", source)

"""Installs plait as a user would, and runs it far from the checkout: `make test-wheel`."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SUM = """
import array, plait, llm_datadist
with plait.init() as comm:
    comm.all_reduce(total := array.array("f", [comm.rank + 1]))
print("sum", *total)
"""
NCCL_SUM = """
import ctypes
nccl, comm, total = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p(), ctypes.c_int()
assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0
one, int32, pointers = ctypes.c_size_t(1), 2, map(ctypes.byref, (ctypes.c_int(7), total))
assert nccl.ncclAllReduce(*pointers, one, int32, 0, comm, None) == 0
print("sum", total.value, open("/proc/self/maps").read())
"""


def run(*command, **variables):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, env=clean | variables, cwd="/", capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, tmp_path_factory):
    """The bin/ of a new virtual environment that has only plait. From git it is the last commit."""
    source = (
        request.getfixturevalue("wheel") if request.param == "wheel" else f"git+file://{CHECKOUT}"
    )
    folder = tmp_path_factory.mktemp(request.param)
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", source)
    return folder / "bin"


@pytest.fixture
def prefix(scripts):
    return Path(run(scripts / "python", "-c", "import plait; print(plait.prefix())").strip())


def test_the_wheel_serves_every_later_python_and_holds_one_library(wheel):
    assert "-cp311-abi3-" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if "libplait.so." in name] == ["plait/lib/libplait.so.0"]
    assert {"plait/py.typed", "plait/_core.pyi", "plait/include/plait/plait.h"} <= set(names)


def test_the_command_runs_a_python_job(scripts):
    output = run(scripts / "plait", "run", "-n", "3", scripts / "python", "-c", SUM)
    assert output.count("sum 6.0\n") == 3


def test_the_command_finds_the_drop_ins_and_the_proxy(scripts, prefix):
    flags = ["--nccl", "--hccl", "--proxy", "--host-devices", "1"]
    output = run(scripts / "plait", "run", *flags, scripts / "python", "-c", NCCL_SUM)
    assert "sum 7 " in output
    for name in ("libnccl.so.2", "libhccl.so", "host/libcudart.so.13", "host/libascendcl.so"):
        assert f"{prefix.resolve()}/lib/plait/{name}" in output


def test_nothing_but_the_c_runtime_comes_from_outside(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    for binary in (path for path in files if path.read_bytes().startswith(b"\x7fELF")):
        for line in run("ldd", binary).splitlines():
            name, _, found = line.strip().partition(" => ")
            if found and not name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "librt.")):
                assert found.startswith(str(prefix)), f"{binary} needs {line}"


def test_c_programs_build_against_it(scripts, prefix, tmp_path):
    consumer = CHECKOUT / "tests" / "install" / "consumer"
    found = str(prefix / "lib" / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "plait", PKG_CONFIG_PATH=found).split()
    run("cc", consumer / "sum.c", "-o", tmp_path / "sum", *flags, f"-Wl,-rpath,{prefix}/lib")
    assert run(scripts / "plait", "run", "-n", "3", tmp_path / "sum").count("sum 6\n") == 3
    run("cmake", "-S", consumer, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")

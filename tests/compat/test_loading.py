"""What the drop-ins export, and how programs come to load them."""

import os
import re
from pathlib import Path

import pytest
from harness import BIN, PLAIT, sh
from programs import DROPINS, NCCL_HEADER, assert_played, program

OWN_HEADER = Path(__file__).parents[2] / "compat" / "nccl" / "abi.h"


def exports(box, library):
    listing = box.run("nm", "--dynamic", "--defined-only", DROPINS / library).stdout
    symbols = map(str.split, listing.splitlines())
    return {name.split("@")[0] for _, kind, name in symbols if kind != "A"}


def test_every_function_of_nccl_is_there_with_its_alias(box):
    header = Path(NCCL_HEADER or OWN_HEADER).read_text()
    declared = set(re.findall(r"^(?:ncclResult_t|const char|void)[ *]+(nccl\w+)\(", header, re.M))
    assert len(declared) > 40
    assert declared | {f"p{name}" for name in declared} <= exports(box, "libnccl.so.2")


@pytest.mark.parametrize(
    ("library", "pattern"),
    [
        ("libnccl.so.2", "p?nccl"),
        ("libhccl.so", "Hccl"),
        ("host/libcudart.so.13", "(__)?cuda|plait_host_devices_1"),
        ("host/libascendcl.so", "acl|rt|plait_host_devices_1"),
    ],
)
def test_nothing_else_is_exported_but_the_mark(box, library, pattern):
    assert {name for name in exports(box, library) if not re.match(pattern, name)} == {
        "plait_stand_in"
    }


def preloaded(box, *flags):
    done = box.run(PLAIT, "run", "--no-label", *flags, *sh("echo $LD_PRELOAD $VLLM_NCCL_SO_PATH"))
    return [Path(path).name for path in re.split("[: ]", done.stdout.strip())]


def test_a_stand_in_is_loaded_only_when_asked_for(box):
    assert preloaded(box, "--nccl") == ["libnccl.so.2", "libnccl.so.2"]
    assert preloaded(box, "--hccl") == ["libhccl.so"]
    assert preloaded(box, "--hccl", "--host-devices", 2) == ["libhccl.so", "libascendcl.so"]
    assert preloaded(box, "-n", 1, "--host-devices", 2) == [""]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--hccl", "--proxy"], "add --nccl"), (["--nccl", "--host-devices", 65], "1 to 64")],
)
def test_bad_flags(box, flags, words):
    done = box.run(PLAIT, "run", *flags, "true")
    assert done.returncode == 2
    assert words in done.stderr


def test_plait_does_not_take_a_stand_in_for_the_real_thing(box):
    done = box.run(PLAIT, "run", "--hccl", "--host-devices", 2, PLAIT, "info")
    assert "plait's own stand-in" in done.stdout


@pytest.mark.parametrize("name", ["moved", "with a blank"])
def test_an_installation_finds_its_own(box, name):
    assert (
        box.run(os.environ["CMAKE"], "--install", BIN.parent, "--prefix", "first").returncode == 0
    )
    prefix = (box.folder / "first").rename(box.folder / name)
    run = [prefix / "bin" / "plait", "run", "--nccl", "--proxy", "--host-devices", 2]
    assert_played(box.run(*run, "-n", 2, program("nccl_devices"), "calls_follow_their_stream"), 2)
    maps = box.run(*run, "cat", "/proc/self/maps").stdout
    assert f"{prefix}/lib" in maps
    assert str(BIN.parent / "lib") not in maps

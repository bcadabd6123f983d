"""The drop-ins on the doubles of the vendors' libraries, which show our side of their rules."""

import pytest
from harness import BIN
from programs import play

FOLDER = BIN.parent / "doubles"
DOUBLES = {"LD_LIBRARY_PATH": f"{FOLDER}:{FOLDER}/machine"}


@pytest.mark.parametrize(("flags", "kill_period"), [([], 0), (["--proxy"], 0), (["--proxy"], 7)])
def test_nccl_on_gpus(box, flags, kill_period):
    play(box, 2, ["--nccl", *flags], "gpu_calls", "every_call", kill_period, env=DOUBLES)


def test_the_nccl_that_a_program_has_loaded_is_used_and_kept_from_the_drop_in(box):
    for folder, library in (("private", "libnccl.so.2"), ("driver", "libcuda.so.1")):
        (box.folder / folder).mkdir()
        (box.folder / folder / library).symlink_to(FOLDER / library)
    variables = {"LD_LIBRARY_PATH": f"driver:{FOLDER}/machine"}
    play(box, 2, ["--nccl"], "gpu_calls", "the_program_loads_nccl_itself", 0, env=variables)


def test_hccl_on_npus(box):
    play(box, 3, ["--hccl"], "npu_calls", "every_call", env=DOUBLES)

"""The drop-ins on the doubles of the vendors' libraries, which show our side of their rules."""

import pytest
from harness import BIN
from programs import play

FOLDER = BIN.parent / "doubles"
DOUBLES = {"LD_LIBRARY_PATH": f"{FOLDER}:{FOLDER}/machine"}


@pytest.mark.parametrize(("flags", "kill_period"), [([], 0), (["--proxy"], 0), (["--proxy"], 7)])
def test_nccl_on_gpus(box, flags, kill_period):
    play(box, 2, ["--nccl", *flags], "gpu_calls", "every_call", kill_period, env=DOUBLES)


def test_hccl_on_npus(box):
    play(box, 3, ["--hccl"], "npu_calls", "every_call", env=DOUBLES)

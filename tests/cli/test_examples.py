"""The example programs, and the files that people give to train."""

import re

import pytest
from harness import BIN, lines

TRAIN = BIN / "train"
TEXT = "Ranks add their gradients,\nand so they all take the same step.\n" * 20
FEW_STEPS = 2


def train(box, content, steps=FEW_STEPS, program=TRAIN, ranks=2, **options):
    (box.folder / "input").write_bytes(content)
    return box.job(ranks, program, "input", steps, **options)


def losses(result):
    return [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]


def test_hello(box):
    expected = [f"[{rank}] rank {rank} of 3: the sum is 6" for rank in range(3)]
    assert lines(box.job(3, BIN / "hello").stdout) == expected
    assert box.run(BIN / "hello").stdout == "rank 0 of 1: the sum is 1\n"


def test_hello_reports_errors(box):
    result = box.run(BIN / "hello", env={"PLAIT_ORDER": "random"})
    assert result.returncode == 1
    assert "PLAIT_ORDER" in result.stderr


def test_loss_falls_alike_for_any_number_of_ranks(box):
    alone, together = (train(box, TEXT.encode(), steps=20, ranks=ranks) for ranks in (1, 3))
    assert (together.returncode, together.stderr) == (0, "")
    assert "all ranks have identical weights" in together.stdout
    assert losses(together)[-1] < losses(together)[0] / 4
    assert losses(together) == pytest.approx(losses(alone), abs=0.05)


def test_weights_that_drift_apart_are_noticed(box):
    result = train(box, TEXT.encode(), program=BIN / "faulty_train")
    assert result.returncode == 1
    assert "differ from rank 0's" in result.stderr
    assert "identical" not in result.stdout


def test_the_same_text_saved_another_way_gives_the_same_result(box):
    expected = train(box, TEXT.encode()).stdout
    assert train(box, TEXT.replace("\n", "\r\n").encode("utf-8-sig")).stdout == expected
    assert train(box, TEXT.replace("\n", "\r").encode()).stdout == expected
    for name in ("-", "/dev/stdin"):
        assert box.job(2, TRAIN, name, FEW_STEPS, feed=TEXT).stdout == expected


def test_only_the_start_of_an_endless_input_is_read(box):
    source = box.start("yes", "and so on")
    result = box.job(2, TRAIN, "-", 1, stdin=source.stdout)
    assert result.returncode == 0
    assert "only the first 16 MiB" in result.stdout


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_sample_cannot_command_a_terminal(box, locale):
    content = "é\x1b[2J\x9b\a\x7f".encode() * 10
    result = train(box, content, env={"LC_ALL": locale}, text=False)
    (sample,) = re.findall(r"sample: (.*)", result.stdout.decode())
    assert not re.search("[\x00-\x1f\x7f-\x9f]", sample)
    assert sample.startswith("???[2J" if locale == "C" else "é?[2J")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf", "empty"),
        (b"tiny", "too short"),
        (TEXT.encode("utf-16"), "iconv"),
        (TEXT.encode("utf-16-be"), "UTF-16"),
        (bytes(range(256)), "binary"),
    ],
    ids=["empty", "mark", "tiny", "utf-16", "utf-16 unmarked", "binary"],
)
def test_unusable_content_is_refused_once(box, content, cause):
    result = train(box, content)
    assert (result.returncode, result.stdout) == (1, "")
    (message,) = re.findall(r"train: .*", result.stderr)
    assert cause in message


@pytest.mark.parametrize(("path", "cause"), [("missing", "No such file"), (".", "a directory")])
def test_unusable_paths_are_refused_once(box, path, cause):
    result = box.job(2, TRAIN, path)
    assert result.returncode == 1
    (message,) = re.findall(r"train: .*", result.stderr)
    assert f"'{path}'" in message
    assert cause in message


@pytest.mark.parametrize("words", ["", "--help", "input 0", "input many", "input 1 2"])
def test_train_usage(box, words):
    result = box.run(TRAIN, *words.split())
    assert result.returncode == 2
    assert "FILE [STEPS]" in result.stderr

"""Dumps that have been damaged or saved again, other files, and slips on the command line."""

import json

import pytest
from scenes import play, trace


def edited(change):
    def edit(data):
        dump = json.loads(data)
        change(dump)
        return json.dumps(dump).encode()

    return edit


DAMAGE = [
    (lambda data: b"", "is empty"),
    (lambda data: data[: len(data) // 2], "is cut short"),
    (lambda data: data + data, "is damaged at line"),
    (lambda data: data.decode().encode("utf-16"), "is UTF-16"),
    (edited(lambda d: d.update(version=99)), "has format version 99"),
    (edited(lambda d: d.update(groups=[])), "groups should be"),
    (edited(lambda d: d.update(pid="7")), "pid should be a whole number"),
    (edited(lambda d: d["groups"][0].update(rank=3)), "groups[0].rank should be"),
    (edited(lambda d: d["groups"][0].update(members=[])), "groups[0].members should be"),
    (edited(lambda d: d["groups"][0]["entries"][-1].update(peer=3)), "].peer should be"),
    (edited(lambda d: d["groups"][0]["entries"][0].pop("state")), "entries[0].state should be"),
]


def test_a_damaged_dump_is_named_and_the_rest_are_read(box):
    victim = play(box, "well")[1]
    whole = victim.read_bytes()
    for damage, message in DAMAGE:
        victim.write_bytes(damage(whole))
        result = trace(box, "dumps")
        assert result.returncode == 2
        assert victim.name in result.stderr and message in result.stderr
        assert "missing: rank 1 left no dump" in result.stdout


def test_saving_again_and_other_files_change_nothing(box):
    dumps = play(box, "well")
    before = trace(box, "dumps").stdout
    dump = json.loads(dumps[0].read_bytes()) | {"added later": 1}
    text = json.dumps(dump, indent=2, sort_keys=True).replace("\n", "\r\n")
    dumps[0].write_bytes(text.encode("utf-8-sig"))
    (box.folder / "dumps/copy.json").write_bytes(dumps[1].read_bytes())
    (box.folder / "dumps/config.json").write_text('{"rate": 0.1}')
    (box.folder / "dumps/notes.txt").write_text("it hung")
    result = trace(box, "dumps")
    assert (result.returncode, result.stdout) == (0, before)
    assert result.stderr.count("\n") == 1 and "config.json is not a plait dump" in result.stderr


@pytest.mark.parametrize("formed_earlier_ns", [10**9, -(10**9)])
def test_of_two_dumps_for_one_place_in_a_group_the_later_counts(box, formed_earlier_ns):
    dump = json.loads(play(box, "well")[0].read_bytes())
    before = trace(box, "dumps").stdout
    dump |= {"host": "an earlier container", "time_ns": dump["time_ns"] - 1}
    for group in dump["groups"]:
        group["formed_ns"] -= formed_earlier_ns
        group |= {"name": "stale", "error": "an old failure"}
    (box.folder / "dumps/earlier.json").write_text(json.dumps(dump))
    result = trace(box, "dumps", "--perfetto", "timeline", "--pickle", "pickles")
    aside = "3 dumps of the latest job, and set aside 1 of others"
    assert (result.returncode, result.stdout) == (0, before.replace("3 dumps", aside))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a folder"),
        (["."], "there are no dumps in ."),
        (["absent"], "cannot read absent"),
        (["notes.txt"], "notes.txt is not a plait dump"),
        (["--request", ""], "needs a pid"),
        (["--request", "train"], "not 'train'"),
    ],
)
def test_nothing_to_read(box, words, message):
    (box.folder / "notes.txt").write_text("it hung")
    result = trace(box, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_help_fits_the_page(box):
    result = trace(box, "--help")
    assert result.returncode == 0 and max(map(len, result.stdout.splitlines())) <= 100

"""The timeline, and the pickles for torchfrtrace."""

import json
import pickle
import time

from scenes import RANKS, play, trace

NAME = 'naïve "name"\n\\ \ufffd'


def pickles(box):
    trace(box, "dumps", "--pickle", "torch")
    return [pickle.loads((box.folder / f"torch/rank_{r}").read_bytes()) for r in range(RANKS)]


def test_pickles_have_torchs_names_and_shapes(box):
    began = time.time_ns()
    play(box, "well")
    dump = pickles(box)[2]
    entries = dump["entries"]
    assert dump["version"] == "2.10"
    assert [e["record_id"] for e in entries] == list(range(len(entries)))
    assert all(abs(e["time_created_ns"] - began) < 100e9 for e in entries)
    assert all(e["state"] == "completed" for e in entries)
    shown = [
        (e["profiling_name"], e["input_sizes"], e["output_sizes"], *e["input_dtypes"])
        for e in entries
    ]
    assert shown[6:18] == [
        ("nccl:reduce", [[4]], [[4]], "Int"),
        ("nccl:broadcast", [[4]], [[4]], "BFloat16"),
        ("nccl:all_gather", [[4]], [[12]], "Half"),
        ("nccl:reduce_scatter", [[12]], [[4]], "Double"),
        ("nccl:all_to_all", [[12]], [[12]], "Byte"),
        ("nccl:gather", [[4]], [[12]], "Long"),
        ("nccl:scatter", [[12]], [[4]], "Float8_e4m3fn"),
        ("nccl:all_gather uneven", [[0]], [[0]], "Float"),
        ("nccl:reduce_scatter uneven", [[0]], [[0]], "Float"),
        ("nccl:all_to_all uneven", [[0]], [[0]], "Float"),
        ("nccl:send 1->0", [[5]], [[5]], "Float"),
        ("nccl:recv 1<-0", [[5]], [[5]], "Float"),
    ]
    configs = [dump["pg_config"][e["process_group"][0]] for e in entries]
    assert [configs[i]["ranks"] for i in (0, 16, 17, -1)] == [
        "[0, 1, 2]",
        "[0, 2]",
        "[1, 2]",
        "[2, 0]",
    ]
    assert entries[-1]["process_group"] == (configs[-1]["name"], NAME)
    assert [e["collective_seq_id"] for e in entries if e["is_p2p"]] == [1, 1, 2, 2]


def test_wrapped_rings_are_cut_to_the_calls_that_all_remember(box):
    play(box, "wrapped", PLAIT_TRACE_ENTRIES="16")
    for dump in pickles(box):
        calls = [e["collective_seq_id"] for e in dump["entries"] if not e["is_p2p"]]
        assert calls == list(range(49, 57))


def test_a_dead_rank_gets_an_empty_pickle(box):
    play(box, "killed", status=137)
    dumps = pickles(box)
    assert dumps[2]["entries"] == []
    assert "started" in [e["state"] for dump in dumps for e in dump["entries"]]


def test_the_timeline_has_every_call(box):
    play(box, "well")
    assert trace(box, "dumps", "--perfetto", "timeline").returncode == 0
    events = json.loads((box.folder / "timeline").read_text())["traceEvents"]
    names = {e["args"]["name"] for e in events if e["ph"] == "M"}
    assert names == {"rank 0", "rank 1", "rank 2", 'group "world"', f'group "{NAME}"'}
    phases = [e["ph"] for e in events]
    assert [phases.count(phase) for phase in "Xbe"] == [22 * RANKS, 4 * RANKS, 4 * RANKS]
    assert all(0 <= e["ts"] < 100e6 and e["dur"] >= 0 for e in events if e["ph"] == "X")


def test_an_export_that_cannot_be_written(box):
    play(box, "well")
    for option in "--perfetto", "--pickle":
        result = trace(box, "dumps", option, "absent/out")
        assert result.returncode == 2 and "absent/out" in result.stderr

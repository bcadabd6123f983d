"""An HCCL program, on three host devices."""

import json

import pytest
from programs import free_port, play

FLAGS = ["--hccl", "--host-devices", 3]


@pytest.mark.parametrize(
    ("scene", "ranks"),
    [
        ("every_call", 3),
        ("config_versions", 2),
        ("variables", 2),
        ("one_thread_with_all_devices", 1),
        ("acl_alone", 1),
    ],
)
def test_scene(box, scene, ranks):
    play(box, ranks, FLAGS, "hccl_calls", scene)


def test_bad_calls_say_why_and_do_no_harm(box):
    done = play(box, 2, FLAGS, "hccl_calls", "bad_calls_do_no_harm")
    assert "plait: HcclAllReduce: 13 is not an HcclDataType" in done.stderr


def test_rank_table_and_sub_communicator(box):
    devices = [{"rank_id": str(r), "device_id": str(r)} for r in range(3)]
    devices[0]["host_port"] = str(free_port())
    server = {"server_id": "a", "host_ip": "127.0.0.1", "device": devices}
    table = {"status": "completed", "version": "1.0", "server_list": [server]}
    (box.folder / "table.json").write_text(json.dumps(table))
    play(box, 3, FLAGS, "hccl_calls", "rank_table_and_sub_communicator")

"""plait ranktable, and through it the reader of rank tables."""

import copy
import json
import re

import pytest
from harness import PLAIT

# Rank, server, device and address, in the order of the file.
RANKS = [(2, "west", 0, "127.0.5.3"), (1, "east", 7, "127.0.5.2"), (0, "east", 6, "127.0.5.1")]
SHOWN = (
    "rank 0: server east, device 6, address 127.0.5.1\n"
    "rank 1: server east, device 7, address 127.0.5.2\n"
    "rank 2: server west, device 0, address 127.0.5.3\n"
    "3 ranks on 2 servers\n"
)


def server_list(ranks=RANKS):
    servers = {}
    for rank, server, device, ip in ranks:
        entry = {"rank_id": rank, "device_id": device, "device_ip": ip}
        servers.setdefault(server, []).append(entry)
    listed = [{"server_id": name, "device": devices} for name, devices in servers.items()]
    return {"status": "completed", "server_count": len(listed), "server_list": listed}


def group_list():
    instances = [
        {"rank_id": rank, "server_id": server, "devices": [{"device_id": device, "device_ip": ip}]}
        for rank, server, device, ip in RANKS
    ]
    groups = [{"instance_count": 3, "instance_list": instances}]
    return {"status": "completed", "group_list": groups}


def rank_list():
    def levels(server, ip):
        outer = {"net_layer": 1, "rank_addr_list": [{"addr_type": "IPV4", "addr": ip}]}
        eid = {"addr_type": "EID", "addr": "0" * 32}
        return [outer, {"net_layer": 0, "net_instance_id": server, "rank_addr_list": [eid]}]

    ranks = [
        {"rank_id": rank, "device_id": device, "level_list": levels(server, ip)}
        for rank, server, device, ip in RANKS
    ]
    return {"version": "2.0", "rank_count": 3, "rank_list": ranks}


def respelled(value, spell):
    """The same table with other scalars, reversed keys, and an unknown key in every object."""
    if isinstance(value, dict):
        known = {key: respelled(item, spell) for key, item in reversed(value.items())}
        return known | {"note": ["café", 10**30, None]}
    return [respelled(item, spell) for item in value] if isinstance(value, list) else spell(value)


def changed(table, path, value):
    """A copy with `value` at a path like "server_list.0.device"; ... removes the key."""
    table = parent = copy.deepcopy(table)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    if value is ...:
        del parent[last]
    else:
        parent[last] = value
    return table


def show(box, table):
    content = table if isinstance(table, bytes) else json.dumps(table).encode()
    (box.folder / "table.json").write_bytes(content)
    return box.run(PLAIT, "ranktable", "table.json")


def refusal(result):
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1
    return result.stderr.removeprefix("plait ranktable: table.json: ")


@pytest.mark.parametrize("shape", [server_list, group_list, rank_list])
def test_every_shape_and_spelling_gives_the_same_ranks(box, shape):
    for spell in (lambda v: v, str, " {} ".format, lambda v: v * 1.0 if isinstance(v, int) else v):
        result = show(box, respelled(shape(), spell))
        assert (result.returncode, result.stdout, result.stderr) == (0, SHOWN, "")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252"]
)
def test_encodings_and_line_ends(box, encoding):
    table = changed(server_list(), "server_list.0.server_id", "wést€")
    text = json.dumps(table, indent=1, ensure_ascii=False)
    for mark, end in [("", "\n"), ("", "\r"), ("" if encoding == "cp1252" else "\ufeff", "\r\n")]:
        content = (mark + text.replace("\n", end) + end).encode(encoding)
        assert show(box, content).stdout == SHOWN.replace("west", "wést€")
        broken = content + "]".encode(encoding)
        assert f"line {len(text.splitlines()) + 1}," in refusal(show(box, broken))


def test_ports_backups_and_placeholders(box):
    first = {"rank_id": "0", "device_ip": "::1", "device_port": "7001", "host_port": "7000"}
    first |= {"super_device_id": "0", "backup_device_ip": "127.0.6.1", "backup_device_port": 7002}
    second = {"rank_id": "1", "device_ip": "", "device_port": None, "backup_device_ip": "reserve"}
    table = {
        "version": "1.2",
        "status": "completed",
        "server_list": [{"server_id": 12, "host_ip": "localhost", "device": [first, second]}],
        "super_pod_list": [{"super_pod_id": "0", "server_list": [{"server_id": "12"}]}],
    }
    assert show(box, table).stdout.splitlines() == [
        "rank 0: server 12, host localhost:7000, address [::1]:7001, backup 127.0.6.1:7002",
        "rank 1: server 12, host localhost",
        "2 ranks on 1 server",
    ]


def test_without_rank_ids_file_order_decides(box):
    def group(server, *devices):
        instance = {"server_id": server, "devices": [{"device_id": d} for d in devices]}
        return {"instance_list": [instance]}

    table = {"status": "completed", "group_list": [group("b", 3, 1), group("a", 0)]}
    found = re.findall(r"server (\w), device (\d)", show(box, table).stdout)
    assert found == [("b", "3"), ("b", "1"), ("a", "0")]


DEVICE = "server_list.1.device.0"
PLACE = "server_list[1].device[0]"
INSTANCE = "group_list.0.instance_list.1"


@pytest.mark.parametrize(
    ("shape", "path", "value", "message"),
    [
        (server_list, f"{DEVICE}.rank_id", 2, f"{PLACE} is a duplicate: rank 2 stands twice"),
        (server_list, f"{DEVICE}.rank_id", 9, f"rank 1 is missing, and {PLACE} has rank 9"),
        (server_list, f"{DEVICE}.rank_id", ..., f"{PLACE}.rank_id is missing"),
        (server_list, f"{DEVICE}.rank_id", "", f"{PLACE}.rank_id is empty"),
        (server_list, f"{DEVICE}.rank_id", -1, 'is "-1"; write a whole number from 0 to 65535'),
        (server_list, f"{DEVICE}.rank_id", 1.5, 'is "1.5"'),
        (server_list, f"{DEVICE}.rank_id", "1x", 'is "1x"'),
        (server_list, f"{DEVICE}.rank_id", 2**32 + 1, 'is "4294967297"'),
        (server_list, f"{DEVICE}.rank_id", True, f"{PLACE}.rank_id is true"),
        (server_list, f"{DEVICE}.device_ip", "127.0.0.256", "write an IPv4 or IPv6 address"),
        (server_list, f"{DEVICE}.device_port", 65536, f"{PLACE}.device_port"),
        (server_list, DEVICE, "0", f"{PLACE} is a string; write an object"),
        (server_list, "server_list.1.device", {}, "server_list[1].device is an object"),
        (server_list, "server_list.1.device", [], "server_list[1].device is empty"),
        (server_list, "server_list.1.server_id", "west", 'server "west" stands twice'),
        (server_list, "server_list.1.server_id", ..., "server_list[1].server_id is missing"),
        (server_list, "server_list.1.server_id", "x" * 256, "over 255 bytes"),
        (server_list, "server_list.1.host_ip", "127.0.1", "server_list[1].host_ip"),
        (server_list, "server_list", [], "server_list holds no ranks"),
        (server_list, "server_count", 3, "server_count is 3, but 2 are listed"),
        (server_list, "status", "initializing", 'status is "initializing", not "completed"'),
        (server_list, "status", "failed", 'status is "failed"'),
        (server_list, "status", ..., "status is missing"),
        (group_list, f"{INSTANCE}.rank_id", ..., "instance_list[1].devices[0] has no rank_id"),
        (group_list, f"{INSTANCE}.rank_id", 0, "rank 0 stands twice"),
        (group_list, INSTANCE, ..., "instance_count is 3, but 2 are listed"),
        (rank_list, "rank_list.0", ..., "rank_count is 3, but 2 are listed"),
        (rank_list, "rank_list.0.level_list", ..., "rank_list[0].level_list has no net_layer 0"),
    ],
)
def test_faulty_tables(box, shape, path, value, message):
    assert message in refusal(show(box, changed(shape(), path, value)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf\r\n", "it is empty"),
        (b'{\n "a": 1,\n}', "line 3, column 1: broken JSON: .* remove the comma"),
        (b'{\n // note\n "a": 1}', "line 2, .* no comments"),
        ("{“a”: 1}".encode(), "plain double quotes"),
        (b"```json\n{}\n```", "Markdown"),
        (b'{"a": 1, "a": 2}', "duplicate object key"),
        (b'{"server_list": [', "line 1, .* end of file"),
        pytest.param(b"[" * 100_000, "depth", id="deep"),
        pytest.param(b"[" + b"0," * 4_000_000 + b"0]", "limit of 4000000 JSON values", id="wide"),
        (b"\xff\xfe{\x00}", "damaged UTF-16LE"),
        (b"\x7fELF\x02\x01\x81\x00", "broken JSON"),
        (b"[1, 2]", "not a rank table"),
        (b'{"status": "ok"}', "not a rank table"),
        (b'{"status": "completed", "decode_device_list": []}', "not a rank table: .* prefill"),
    ],
)
def test_files_that_are_no_tables(box, content, message):
    assert re.search(message, refusal(show(box, content)))


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing", "No such file"), (".", "Is a directory"), ("/dev/zero", "limit of 128 MiB")],
)
def test_unusable_paths(box, path, message):
    assert re.search(f"{path}: .*{message}", refusal(box.run(PLAIT, "ranktable", path)))


def test_the_largest_table(box):
    ranks = [(rank, rank // 8, rank % 8, "") for rank in range(65536)]
    assert show(box, server_list(ranks)).stdout.endswith("\n65536 ranks on 8192 servers\n")
    assert "at most 65536 ranks" in refusal(show(box, server_list([*ranks, (0, "more", 0, "")])))


def test_text_cannot_command_a_terminal(box):
    name, shown = "é\x1b[2J\x9b\n\u202e!", r"é\u001b[2J\u009b\u000a\u202e!"
    table = changed(server_list(), "server_list.0.server_id", name)
    assert show(box, table).stdout == SHOWN.replace("west", shown)
    assert shown in refusal(show(box, changed(table, "status", name)))
    assert shown in refusal(box.run(PLAIT, "ranktable", name))
    assert r"\u009b" in refusal(show(box, "[\x9b]".encode()))


def test_other_ways_to_name_the_table(box):
    show(box, server_list())
    assert box.run(PLAIT, "ranktable", env={"RANK_TABLE_FILE": "table.json"}).stdout == SHOWN
    assert box.run(PLAIT, "ranktable", "-", feed=json.dumps(server_list())).stdout == SHOWN
    assert box.run(PLAIT, "ranktable", env={"RANK_TABLE_FILE": None}).returncode == 2
    assert box.run(PLAIT, "ranktable", "table.json", "table.json").returncode == 2

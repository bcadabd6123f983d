"""LLM-DataDist programs, with the peer in a process of its own."""

import ast
import json
import signal
import threading
from pathlib import Path

import llm_datadist
import numpy as np
import pytest
from datadist_peer import (
    MANAGER,
    ONE_SIDED,
    SHAPE,
    cluster,
    contents,
    desc,
    fill,
    finalize_all,
    free_port,
    pattern,
    settled,
    start,
)
from llm_datadist import (
    BlocksCacheKey,
    Cache,
    CacheDesc,
    CacheKey,
    CacheKeyByIdAndIndex,
    DataType,
    KvCache,
    LayerSynchronizer,
    LLMConfig,
    LLMDataDist,
    LLMException,
    LLMRole,
    LLMStatusCode,
    MemInfo,
    Memtype,
    Placement,
    Status,
    Tensor,
    TensorDesc,
    TransferConfig,
    TransferWithCacheKeyConfig,
)

NONE = 2**64 - 1
OK = LLMStatusCode.LLM_SUCCESS
SOURCE = pattern()


def code(name):
    return LLMStatusCode[f"LLM_{name}"]


def fails(name):
    return pytest.raises(LLMException, check=lambda error: error.status_code is code(name))


def only(index, values):
    expected = np.zeros_like(SOURCE)
    expected[index] = values
    return expected.tolist()


@pytest.fixture(autouse=True)
def no_engine_is_left():
    yield
    finalize_all()


@pytest.fixture
def peer(launch):
    """Evaluates expressions in the other process, and returns the value of the last."""
    child = launch(Path(__file__).with_name("datadist_peer.py"))

    def evaluate(*expressions):
        for expression in expressions:
            child.say(expression)
            answer = child.hear()
        return ast.literal_eval(answer)

    evaluate.process = child
    return evaluate


def connect(peer, manager="kv_cache_manager", **settings):
    """Starts cluster 1 in the peer, as `engine` and `manager`, and links cluster 2 here to it."""
    port = free_port()
    peer(
        f"(engine := start(LLMRole.PROMPT, 1, {port}, **{settings}))",
        f"(manager := engine.{manager})",
    )
    engine = start(LLMRole.DECODER, 2, **settings)
    assert engine.link_clusters([cluster(1, port)], 60_000) == (OK, [OK])
    return engine, getattr(engine, manager)


class Layers(LayerSynchronizer):
    def __init__(self, failing=None):
        self.seen, self.failing, self.gate = [], failing, threading.Event()
        self.gate.set()

    def synchronize_layer(self, layer_index, timeout_in_millis):
        self.seen.append(layer_index)
        return self.gate.wait() and layer_index != self.failing


# ---- Types ----


def test_the_numbers_and_homes_of_the_types():
    from llm_datadist.configs import LlmConfig
    from llm_datadist.v2.llm_types import RegisterMemStatus

    assert (LlmConfig, RegisterMemStatus.FAILED) == (LLMConfig, 2)
    assert not hasattr(llm_datadist, "CacheManager")
    assert (code("PARAM_INVALID"), code("OUT_OF_MEMORY")) == (0x5010B005, 0x5010B01C)
    assert Status(12345).status_code is code("FAILED")
    assert Status(0).is_ok()
    assert LLMException("text").status_code is OK
    described = CacheDesc(2, [3, 5], DataType.DT_BF16)
    assert (described.size, described.batch_size, described.placement) == (30, 3, 1)
    assert CacheKey(prompt_cluster_id=4, req_id=1).cluster_id == BlocksCacheKey(4).prompt_cluster_id
    assert cluster(1, 80).remote_ip_info_list == [(0x0100007F, 80)]


def test_options():
    config = LLMConfig()
    assert (config.generate_options(), config.mem_utilization) == ({}, 0.95)
    config.ge_options = {"ge.other": "x", "llm.EnableSwitchRole": "1"}
    config.device_id = [2, 3]
    config.sync_kv_timeout = "300"
    config.enable_switch_role = False
    config.rdma_traffic_class = 4
    assert config.gen_options() == {
        "ge.other": "x",
        "ge.exec.deviceId": "2;3",
        "ge.session_device_id": "2",
        "llm.SyncKvCacheWaitTime": "300",
        "llm.EnableSwitchRole": "0",
        "llm.RdmaTrafficClass": "4",
    }


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: LLMDataDist(1, 1), TypeError),
        (lambda: LLMDataDist(LLMRole.MIX, -1), ValueError),
        (lambda: LLMDataDist(LLMRole.MIX, 1).cache_manager, RuntimeError),
        (lambda: CacheDesc(1, [2.0], DataType.DT_INT8), TypeError),
        (lambda: CacheDesc(2**32, [2], DataType.DT_INT8), ValueError),
        (lambda: CacheKey(1, 2**64), ValueError),
        (lambda: CacheKey(req_id=1), LLMException),
        (lambda: cluster(1, 65536), ValueError),
        (lambda: cluster(1, 1).append_local_ip_info("nowhere", 1), LLMException),
        (lambda: setattr(LLMConfig(), "enable_cache_manager", 1), TypeError),
        (lambda: setattr(LLMConfig(), "sync_kv_timeout", 0), LLMException),
        (lambda: TransferConfig(1, [1, 2], range(0, 4, 2)), LLMException),
        (lambda: TransferWithCacheKeyConfig(BlocksCacheKey(1), range(1), range(2)), LLMException),
        (lambda: Tensor(np.ones(3), TensorDesc(DataType.DT_FLOAT, [3])), LLMException),
    ],
)
def test_kinds_of_mistake(mistake, error):
    with pytest.raises(error):
        mistake()


# ---- One engine ----


@pytest.mark.parametrize(
    "settings",
    [
        {},  # a PROMPT with nowhere to listen
        {**MANAGER, "transfer_backend": "hixl"},
        {**MANAGER, "mem_pool_cfg": "[1]"},
        {**MANAGER, "mem_pool_cfg": '{"memory_size": 4096, "page_shift": 9}'},
    ],
)
def test_a_refused_init_leaves_room_for_another(settings):
    with fails("PARAM_INVALID"):
        start(LLMRole.PROMPT, 1, **settings)
    start(LLMRole.DECODER, 1)


def test_a_process_has_one_engine_at_a_time():
    engine = start(LLMRole.DECODER, 1)
    manager = engine.kv_cache_manager
    cache = manager.allocate_cache(desc())
    engine.init({})
    with fails("FAILED"):
        start(LLMRole.DECODER, 2)
    with fails("PARAM_INVALID"):
        _ = engine.cache_manager
    finalize_all()
    assert not manager.is_initialized()
    with fails("FAILED"):
        manager.allocate_cache(desc())
    manager = start(LLMRole.DECODER, 2).kv_cache_manager
    kept = manager.allocate_cache(desc())
    assert kept.cache_id == cache.cache_id == 1
    with fails("KV_CACHE_NOT_EXIST"):
        manager.copy_cache(kept, cache)


def test_v1_keeps_to_its_roles():
    engine = start(LLMRole.MIX, 1, enable_switch_role=True)
    manager = engine.kv_cache_manager
    assert engine.link_clusters([cluster(2, 1)])[0] is code("PARAM_INVALID")
    for forbidden in (
        lambda: manager.allocate_cache(desc(), [CacheKey(1, 1)]),
        lambda: manager.allocate_cache(desc(placement=Placement.HOST)),
        lambda: manager.pull_cache(CacheKey(2, 1), manager.allocate_cache(desc())),
        lambda: engine.check_link_status(2),
        lambda: engine.switch_role(LLMRole.MIX),
        lambda: engine.switch_role(LLMRole.PROMPT),
    ):
        with fails("PARAM_INVALID"):
            forbidden()
    engine.switch_role(LLMRole.PROMPT, {"llm.listenIpInfo": f"127.0.0.1:{free_port()}"})
    manager.allocate_cache(desc(), [CacheKey(1, 1)])
    with fails("FAILED"):
        manager.allocate_cache(desc(), [CacheKey(1, 1)])
    manager.remove_cache_key(CacheKey(1, 1))
    manager.deallocate_cache(cache := manager.allocate_cache(desc(), [CacheKey(1, 1)]))
    with fails("KV_CACHE_NOT_EXIST"):
        manager.deallocate_cache(cache)


def test_v1_tensors_copies_and_swaps():
    manager = start(LLMRole.DECODER, 1).kv_cache_manager
    source, cache = fill(manager.allocate_cache(desc())), fill(manager.allocate_cache(desc()), 0)
    manager.copy_cache(cache, source, 1, 2, offset=8, size=8)
    assert contents(cache) == only(np.s_[:, 1, 1], SOURCE[:, 2, 1])
    (tensor,) = manager.get_cache_tensors(cache, 3)
    before = tensor.numpy(copy=True)
    tensor.numpy()[0] = 9
    assert (contents(cache)[3][0][0], before[0, 0, 0]) == ([9, 9], 0)

    paged, host = fill(manager.allocate_blocks_cache(desc())), np.zeros_like(SOURCE)
    spare = KvCache.create_cpu_cache(desc(placement=Placement.HOST), [t.ctypes.data for t in host])
    manager.swap_blocks(paged, spare, {3: 0})
    assert (spare.cache_id, host.tolist()) == (-1, only(np.s_[:, 0], SOURCE[:, 3]))
    manager.copy_blocks(paged, {0: [0, 1, 2]})
    manager.swap_blocks(spare, paged, {0: 0})
    assert contents(paged) == SOURCE[:, [3, 0, 0, 3]].tolist()
    with fails("PARAM_INVALID"):
        manager.swap_blocks(paged, source, {0: 0})


def test_the_cache_manager_s_pools_and_kinds():
    manager = start(
        LLMRole.MIX, 1, local_comm_res="", mem_pool_cfg=MANAGER["mem_pool_cfg"]
    ).cache_manager
    large = desc((2, 20_000))
    cache, paged = manager.allocate_cache(large), manager.allocate_blocks_cache(desc())
    with fails("OUT_OF_MEMORY"):
        manager.allocate_cache(large)
    for forbidden in (
        lambda: manager.allocate_cache(desc(placement=Placement.HOST)),
        lambda: manager.allocate_cache(CacheDesc(1, [2], DataType.DT_STRING)),
        lambda: manager.allocate_cache(desc((1, 2)), [CacheKey(1, 1), CacheKey(1, 2)]),
        lambda: manager.allocate_cache(desc(), [CacheKey(1, 1), CacheKey(1, 1)]),
        lambda: manager.deallocate_cache(paged),
        lambda: manager.copy_blocks(cache, {0: [1]}),
        lambda: manager.pull_cache(CacheKeyByIdAndIndex(1, 1), cache),
        lambda: manager.pull_cache(CacheKey(2, 1), cache),
        lambda: manager.register_cache(desc(), [1, 2, 3, 0]),
        lambda: manager.remap_registered_memory(MemInfo(Memtype.MEM_TYPE_HOST, 8, 8)),
        lambda: Cache.create_cpu_cache(desc(), [1, 2, 3, 4]),
    ):
        with fails("PARAM_INVALID"):
            forbidden()
    manager.remap_registered_memory([MemInfo(Memtype.MEM_TYPE_DEVICE, cache.tensor_addrs[0], 8)])
    manager.deallocate_cache(cache)
    manager.deallocate_cache(cache)
    assert not manager.allocate_cache(large).is_blocks_cache


# ---- Two engines ----


def test_v1_pulls(peer):
    _, manager = connect(peer)
    keys = f"[CacheKey(1, 10), CacheKey(1, {NONE}), CacheKey(1, {NONE}, 0, 5), CacheKey(1, 11)]"
    peer(f"fill(manager.allocate_cache(desc(), {keys}))")
    cache = fill(manager.allocate_cache(desc()), 0)
    manager.pull_cache(CacheKey(1, 10), cache, 2)
    assert contents(cache) == only(np.s_[:, 2], SOURCE[:, 0])
    with fails("KV_CACHE_NOT_EXIST"):
        manager.pull_cache(CacheKey(1, 10), cache)
    with fails("PARAM_INVALID"):
        manager.pull_cache(CacheKey(1, 11, 0, 5), cache)
    with fails("NOT_YET_LINK"):
        manager.pull_cache(CacheKey(3, 11), cache)

    for _ in range(2):
        prefix = CacheKey(1, NONE, prefix_id=5)
        manager.pull_cache(prefix, fill(cache, 0), size=16, src_cache_offset=8, dst_cache_offset=24)
        assert contents(cache) == only(np.s_[:, 0, 3:5], SOURCE[:, 2, 1:3])
    ranges = {
        "src_layer_range": range(3, 4),
        "dst_layer_range": range(1),
        "tensor_num_per_layer": 1,
    }
    manager.pull_cache(CacheKeyByIdAndIndex(1, 1, 3), fill(cache, 0), **ranges)
    assert contents(cache) == only(np.s_[0, 0], SOURCE[3, 3])

    peer("(kept := fill(manager.allocate_blocks_cache(desc(), BlocksCacheKey(1, 7))))")
    paged = fill(manager.allocate_blocks_cache(desc()), 0)
    manager.pull_blocks(BlocksCacheKey(1, 7), paged, [3, 1], [0, 2])
    assert contents(paged) == only(np.s_[:, [0, 2]], SOURCE[:, [3, 1]])
    manager.pull_blocks(BlocksCacheKey(1, 7), fill(cache, 0), [3, 1], [0, 2])
    assert contents(cache) == contents(paged)
    manager.pull_cache(prefix, fill(paged, 0), 1)
    assert contents(paged) == only(np.s_[:, 1], SOURCE[:, 2])
    for blocks in ([], []), ([0], [0, 1]), ([4], [0]), ([0, 1], [1, 1]):
        with fails("PARAM_INVALID"):
            manager.pull_blocks(BlocksCacheKey(1, 7), paged, *blocks)
    peer("(kept := None)")
    with fails("KV_CACHE_NOT_EXIST"):
        manager.pull_blocks(BlocksCacheKey(1, 7), paged, [0], [0])


def test_v1_with_two_devices(peer):
    port = free_port()
    listen = f"127.0.0.1:{port};127.0.0.1:{free_port()}"
    peer(
        f"(engine := start(LLMRole.PROMPT, 1, device_id=[0, 1], listen_ip_info={listen!r}))",
        "fill(fill(engine.kv_cache_manager.allocate_cache(desc(), [CacheKey(1, 1)])), -1, 1)",
    )
    engine = start(LLMRole.DECODER, 2, device_id=[0, 1], enable_switch_role=True)
    assert engine.link_clusters([cluster(1, port)])[0] is code("PARAM_INVALID")
    assert engine.link_clusters([cluster(1, port, devices=2)], 60_000)[0] is OK
    cache = engine.kv_cache_manager.allocate_cache(desc((1, *SHAPE[1:])))
    engine.kv_cache_manager.pull_cache(CacheKey(1, 1), cache)
    assert [contents(cache, 0), contents(cache, 1)] == [
        (s * SOURCE[:, :1]).tolist() for s in (1, -1)
    ]
    with fails("FEATURE_NOT_ENABLED"):
        engine.switch_role(LLMRole.MIX)


def test_v1_links(peer):
    port = free_port()
    peer(f"start(LLMRole.PROMPT, 1, {port})")
    engine = start(LLMRole.DECODER, 2, enable_switch_role=True, sync_kv_timeout=200)
    there, nobody = cluster(1, port), cluster(3, free_port())
    assert engine.link_clusters([]) == (code("PARAM_INVALID"), [])
    assert engine.link_clusters([there] * 17)[0] is code("CLUSTER_NUM_EXCEED_LIMIT")
    assert engine.link_clusters([there], 60_000)[0] is OK
    failures = [code("ALREADY_LINK"), code("LINK_FAILED")]
    assert engine.link_clusters([there, nobody], 200) == (failures[0], failures)
    with fails("EXIST_LINK"):
        engine.switch_role(LLMRole.MIX)
    assert engine.unlink_clusters([there, nobody], 60_000)[1] == [OK, code("NOT_YET_LINK")]
    with fails("NOT_YET_LINK"):
        engine.check_link_status(1)

    assert engine.link_clusters([there], 60_000)[0] is OK
    peer.process.freeze()
    with fails("WAIT_PROCESS_TIMEOUT"):
        engine.check_link_status(1)
    with fails("WAIT_PROCESS_TIMEOUT"):
        engine.kv_cache_manager.pull_cache(
            CacheKey(1, 1), engine.kv_cache_manager.allocate_cache(desc())
        )
    assert engine.unlink_clusters([there], force=True) == (OK, [OK])
    engine.switch_role(LLMRole.MIX)


def test_v1_transfers_layer_by_layer(peer):
    port = free_port()
    manager = start(LLMRole.PROMPT, 1, port).kv_cache_manager
    targets = peer(
        f"int((engine := start(LLMRole.DECODER, 2)).link_clusters([cluster(1, {port})], 60000)[0])",
        "addresses(cache := fill(engine.kv_cache_manager.allocate_cache(desc()), 0))",
    )
    source, layers = fill(manager.allocate_cache(desc())), Layers()
    configs = [
        TransferConfig(2, targets[2:], range(1), 3),
        TransferConfig(2, targets[:2], range(1, 2)),
    ]
    layers.gate.clear()
    task = manager.transfer_cache_async(source, layers, configs)
    assert task.synchronize(10) is task.get_results(0)[1] is code("WAIT_PROCESS_TIMEOUT")
    layers.gate.set()
    assert (task.synchronize(), task.get_results(), layers.seen) == (OK, [OK, OK], [0, 1])
    assert peer("contents(cache)") == only(np.s_[:, 0], [*SOURCE[2:, 0], *SOURCE[:2, 3]])

    task = manager.transfer_cache_async(source, Layers(failing=0), configs)
    assert task.get_results() == [code("PARAM_INVALID"), None]
    task = manager.transfer_cache_async(source, Layers(), [configs[0], TransferConfig(9, targets)])
    assert (task.synchronize(), task.get_results()[0]) == (code("NOT_YET_LINK"), OK)

    targets = peer(
        "addresses(cache := fill(engine.kv_cache_manager.allocate_blocks_cache(desc()), 0))"
    )
    source, configs = fill(manager.allocate_blocks_cache(desc())), [TransferConfig(2, targets)]
    assert (
        manager.transfer_cache_async(source, Layers(), configs, [0, 1], [3, 1]).synchronize() is OK
    )
    assert peer("contents(cache)") == only(np.s_[:, [3, 1]], SOURCE[:, :2])


def test_the_cache_manager_moves_a_slot_into_blocks_both_ways(peer):
    engine, manager = connect(peer, "cache_manager", **MANAGER)
    peer("manager.deallocate_cache(fill(manager.allocate_cache(desc(), [CacheKey(1, 1)])))")
    paged = fill(manager.allocate_blocks_cache(desc((4, 3, 2))), 0)
    manager.pull_blocks(CacheKey(1, 1), paged, [], [2, 0])
    assert (
        np.array(contents(paged))[:, [2, 0]].tolist() == SOURCE[:, 0].reshape(4, 2, 3, 2).tolist()
    )
    with fails("KV_CACHE_NOT_EXIST"):
        manager.pull_blocks(CacheKey(1, 1), paged, [], [2, 0])
    with fails("PARAM_INVALID"):
        manager.push_blocks(BlocksCacheKey(1), paged, [0], [0])

    targets = peer("addresses(cache := fill(manager.allocate_blocks_cache(desc((4, 3, 2))), 0))")
    source, configs = fill(manager.allocate_cache(desc())), [TransferConfig(1, targets)]
    task = manager.transfer_cache_async(source, Layers(), configs, None, [2, 0], 24)
    assert task.synchronize() is OK
    assert peer("contents(cache)") == contents(paged)
    assert engine.unlink_clusters([cluster(1, 1)] * 2, 60_000) == (OK, [OK, OK])


def test_one_sided_transfers(peer):
    _, manager = connect(peer, "cache_manager", **ONE_SIDED)
    peer(
        "(cache := fill(manager.allocate_cache(desc(), [CacheKey(1, 1)]), 0))",
        "(paged := fill(manager.allocate_blocks_cache(desc(), BlocksCacheKey(1)), 0))",
        "(hidden := manager.register_cache(desc(), cache.tensor_addrs, remote_accessible=False))",
    )
    memory = SOURCE.copy()
    at = [tensor.ctypes.data for tensor in memory]
    mine, blocks = manager.register_cache(desc(), at), manager.register_blocks_cache(desc(), at)
    manager.push_cache(CacheKeyByIdAndIndex(1, 1, 2), mine, 3, range(1), range(1, 2))
    assert peer("contents(cache)") == only(np.s_[2:, 2], SOURCE[:2, 3])
    manager.push_blocks(BlocksCacheKey(1), blocks, [0, 1], [3, 2])
    assert peer("contents(paged)") == only(np.s_[:, [3, 2]], SOURCE[:, :2])

    peer("fill(paged, 0)")
    config = TransferWithCacheKeyConfig(BlocksCacheKey(1), range(1, 2), range(1))
    assert manager.transfer_cache_async(blocks, Layers(), [config], [2], [1]).synchronize() is OK
    assert peer("contents(paged)") == only(np.s_[:2, 1], SOURCE[2:, 2])

    peer("manager.deallocate_cache(fill(cache, -1))")
    for _ in range(2):  # which would have freed it, had the first consumed the key
        manager.pull_cache(CacheKeyByIdAndIndex(1, 1), mine, 1)
    assert (memory[:, 1] == -SOURCE[:, 0]).all()
    on_host = manager.register_cache(desc(placement=Placement.HOST), at)
    for forbidden in (
        lambda: manager.pull_cache(CacheKeyByIdAndIndex(1, 3), mine),
        lambda: manager.pull_cache(CacheKeyByIdAndIndex(1, 1), on_host),
        lambda: manager.push_cache(CacheKeyByIdAndIndex(1, 1), mine, size=4),
        lambda: manager.transfer_cache_async(mine, Layers(), [TransferConfig(1, at)]),
    ):
        with fails("PARAM_INVALID"):
            forbidden()
    manager.unregister_cache(mine.cache_id)
    with fails("KV_CACHE_NOT_EXIST"):
        manager.pull_cache(CacheKeyByIdAndIndex(1, 1), mine)


def test_a_restarted_peer_links_again(peer, launch):
    port = free_port()
    peer(f"start(LLMRole.PROMPT, 1, {port}, **MANAGER)")
    engine = start(LLMRole.DECODER, 2, **MANAGER)
    cache = engine.cache_manager.allocate_cache(desc())
    assert engine.link_clusters([cluster(1, port)], 60_000)[0] is OK
    peer.process.send_signal(signal.SIGKILL)
    peer.process.wait()
    with fails("SUSPECT_REMOTE_ERROR"):
        engine.cache_manager.pull_cache(CacheKey(1, 1), cache)
    launch(*peer.process.args[2:]).say(f"start(LLMRole.PROMPT, 1, {port}, **MANAGER)")
    assert engine.link_clusters([cluster(1, port)], 60_000)[0] is OK


def rank_table(**first):
    devices = [{"device_id": "0", "rank_id": "0", **first}, {"device_id": "1", "rank_id": "1"}]
    server = {"server_id": "one", "device": devices}
    return json.dumps({"version": "1.2", "status": "completed", "server_list": [server]})


@pytest.mark.parametrize("ranks", [{1: 0, 2: 1}, {2: 0, 1: 1}])
def test_a_link_from_a_rank_table(peer, ranks):
    table = rank_table(host_port=free_port())
    peer(
        "(engine := start(LLMRole.PROMPT, 1, **ONE_SIDED))",
        "fill(engine.cache_manager.allocate_blocks_cache(desc(), BlocksCacheKey(1)))",
    )
    engine = start(LLMRole.DECODER, 2, **ONE_SIDED)
    manager = engine.cache_manager
    cache = manager.allocate_blocks_cache(desc())
    for comm_id in (1, 2):
        assert engine.link("pair", ranks, table) == comm_id
        assert engine.query_register_mem_status(comm_id).name == "PREPARING"
        assert peer(f"settled(engine, engine.link('pair', {ranks}, {table!r}))") == "OK"
        assert settled(engine, comm_id) == "OK"
        manager.pull_blocks(BlocksCacheKey(1), fill(cache, 0), [1], [2])
        assert contents(cache) == only(np.s_[:, 2], SOURCE[:, 1])
        with fails("PARAM_INVALID"):
            manager.register_cache(desc(), cache.tensor_addrs, remote_accessible=True)
        engine.unlink(comm_id)
        peer(f"engine.unlink({comm_id})")
        with fails("NOT_YET_LINK"):
            manager.pull_blocks(BlocksCacheKey(1), cache, [1], [2])


def test_table_links_that_cannot_be_made():
    engine, table = (
        start(LLMRole.MIX, 1, link_total_time=1, **MANAGER),
        rank_table(host_port=free_port()),
    )
    for mistake in (
        ("", {1: 0, 2: 1}, table),
        ("x" * 128, {1: 0, 2: 1}, table),
        ("pair", {1: 0}, table),
        ("pair", {1: 1, 2: 0}, table),
        ("pair", {2: 0, 3: 1}, table),
        ("pair", {1: 0, 2: 2}, table),
        ("pair", {1: 0, 2: 1}, "{"),
    ):
        with fails("PARAM_INVALID"):
            engine.link(*mistake)
    assert settled(engine, engine.link("pair", {1: 0, 2: 1}, table)) == "FAILED"
    with fails("PARAM_INVALID"):
        engine.unlink(2)

"""Helpers for both ends of the llm_datadist tests. Run, it evaluates the lines that it is sent."""

import atexit
import ctypes
import socket
import sys
import time

import llm_datadist
import numpy as np
from llm_datadist import CacheDesc, DataType, LLMClusterInfo, LLMConfig, LLMDataDist

SHAPE = (4, 6, 2)
POOL = '{"memory_size": 1048576, "page_shift": 10}'
MANAGER = {"enable_cache_manager": True, "mem_pool_cfg": POOL, "host_mem_pool_cfg": POOL}
ONE_SIDED = {**MANAGER, "enable_remote_cache_accessible": True}

started = []


def free_port():
    """It stays bound until exit, so that the kernel gives it to nobody who does not ask for it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]


def start(role, cluster_id, port=None, **settings):
    config = LLMConfig()
    if port is not None:
        config.listen_ip_info = f"127.0.0.1:{port}"
    for name, value in {"device_id": 0, "sync_kv_timeout": 60_000, **settings}.items():
        setattr(config, name, value)
    started.append(engine := LLMDataDist(role, cluster_id))
    engine.init(config.generate_options())
    return engine


def finalize_all():
    while started:
        started.pop().finalize()


def cluster(cluster_id, port, devices=1):
    info = LLMClusterInfo()
    info.remote_cluster_id = cluster_id
    for _ in range(devices):
        info.append_local_ip_info("127.0.0.1", 0)
        info.append_remote_ip_info("127.0.0.1", port)
    return info


def settled(engine, comm_id):
    while (status := engine.query_register_mem_status(comm_id)).name == "PREPARING":
        time.sleep(0.005)
    return status.name


def desc(shape=SHAPE, tensors=4, **more):
    return CacheDesc(tensors, list(shape), DataType.DT_INT32, **more)


def pattern(shape=SHAPE, tensors=4):
    return np.arange(1, 1 + tensors * np.prod(shape), dtype=np.int32).reshape(tensors, *shape)


def addresses(cache, device=0):
    return getattr(cache, "tensor_addrs", None) or cache.per_device_tensor_addrs[device]


def arrays(cache, device=0):
    raw = ctypes.c_int32 * (cache.cache_desc.size // 4)
    shape = cache.cache_desc.shape
    return [
        np.ctypeslib.as_array(raw.from_address(at)).reshape(shape)
        for at in addresses(cache, device)
    ]


def fill(cache, factor=1, device=0):
    wanted = factor * pattern(cache.cache_desc.shape, cache.cache_desc.num_tensors)
    for array, numbers in zip(arrays(cache, device), wanted, strict=True):
        array[:] = numbers
    return cache


def contents(cache, device=0):
    return np.stack(arrays(cache, device)).tolist()


if __name__ == "__main__":
    names = {**vars(llm_datadist), **globals()}
    for line in sys.stdin:
        value = eval(line, names)
        print(repr(value if isinstance(value, int | str | list | tuple) else None))

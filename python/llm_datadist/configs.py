"""Roles, peers' addresses, and the options of an engine."""

import enum
import ipaddress
from collections.abc import Callable
from typing import Any

from llm_datadist._checks import I32, U16, U32, integer, integers, require, typed
from llm_datadist.status import LLMException, LLMStatusCode

__all__ = ["LLMClusterInfo", "LLMConfig", "LLMRole", "LlmConfig"]


class LLMRole(enum.IntEnum):
    """PROMPT prefills, DECODER decodes, and MIX does both."""

    PROMPT = 1
    DECODER = 2
    MIX = 3


class _Checked:
    """An attribute whose values pass through `check(name, value)`."""

    def __init__(self, check: Callable[[str, Any], object], default: object = None) -> None:
        self.check, self.default = check, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else vars(instance).get(self.name, self.default)

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.name] = self.check(self.name, value)


def _ip_info(ip: str | int, port: int) -> tuple[int, int]:
    """The address as a number whose lowest byte is the first octet."""
    if isinstance(typed("ip", ip, str, int), str):
        try:
            ip = int.from_bytes(ipaddress.IPv4Address(ip).packed, "little")
        except ValueError as error:
            raise LLMException(str(error), status_code=LLMStatusCode.LLM_PARAM_INVALID) from None
    return integer("ip", ip, U32), integer("port", port, U16)


def address_of(ip_info: tuple[int, int]) -> str:
    ip, port = ip_info
    return f"{ipaddress.IPv4Address(ip.to_bytes(4, 'little'))}:{port}"


def _role_type(name: str, value: int) -> int:
    return value if isinstance(value, LLMRole) else integer(name, value, I32)


class LLMClusterInfo:
    """A peer's id and the addresses of a link to it."""

    remote_cluster_id = _Checked(integer)
    remote_role_type = _Checked(_role_type, default=0)

    def __init__(self) -> None:
        self.local_ip_info_list: list[tuple[int, int]] = []
        self.remote_ip_info_list: list[tuple[int, int]] = []

    def append_local_ip_info(self, ip: str | int, port: int) -> None:
        """Adds this end's address for one more device."""
        self.local_ip_info_list.append(_ip_info(ip, port))

    def append_remote_ip_info(self, ip: str | int, port: int) -> None:
        """Adds the peer's address for one more device."""
        self.remote_ip_info_list.append(_ip_info(ip, port))


def _flag(name: str, value: bool) -> bool:
    return typed(name, value, bool)


def _text(name: str, value: str) -> str:
    return typed(name, value, str)


def _count(name: str, value: int) -> int:
    return integer(name, value, U32)


def _device_ids(name: str, value: int | list[int]) -> int | list[int]:
    if not isinstance(value, list | tuple):
        return integer(name, value, I32)
    require(value, f"`{name}` is empty; list one or more devices")
    return integers(name, value, I32)


def positive_milliseconds(name: str, value: int | str) -> int:
    if isinstance(value, str):
        require(value.isdecimal(), f"`{name}` is {value!r}; give milliseconds, in digits")
        value = int(value)
    require(integer(name, value, I32) > 0, f"`{name}` is {value}; give 1 ms or more")
    return value


def _timeout(name: str, value: int | str) -> int | str:
    positive_milliseconds(name, value)
    return value


def _share(name: str, value: float) -> float:
    require(0 <= typed(name, value, float, int) <= 1, f"`{name}` is {value}; give 0 to 1")
    return value


def checked_options(name: str, options: dict[str, str]) -> dict[str, str]:
    for key, value in typed(name, options, dict).items():
        typed(f"{name}[{typed(name, key, str)!r}]", value, str)
    return options


_KEYS = {
    "sync_kv_timeout": "llm.SyncKvCacheWaitTime",
    "listen_ip_info": "llm.listenIpInfo",
    "mem_pool_cfg": "llm.MemPoolConfig",
    "host_mem_pool_cfg": "llm.HostMemPoolConfig",
    "mem_utilization": "llm.MemoryUtilization",
    "device_id": "ge.exec.deviceId",
}


def option_key(attribute: str) -> str:
    return _KEYS.get(attribute) or "llm." + attribute.title().replace("_", "")


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ";".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)


class LLMConfig:
    """The options of an engine, as attributes that are checked when they are set."""

    device_id = _Checked(_device_ids)
    listen_ip_info = _Checked(_text)
    sync_kv_timeout = _Checked(_timeout)
    mem_pool_cfg = _Checked(_text)
    host_mem_pool_cfg = _Checked(_text)
    mem_utilization = _Checked(_share, default=0.95)
    enable_cache_manager = _Checked(_flag)
    enable_remote_cache_accessible = _Checked(_flag)
    enable_switch_role = _Checked(_flag)
    local_comm_res = _Checked(_text)
    transfer_backend = _Checked(_text)
    global_resource_config = _Checked(_text)
    buf_pool_cfg = _Checked(_text)
    link_total_time = _Checked(_count)
    link_retry_count = _Checked(_count)
    rdma_traffic_class = _Checked(_count)
    rdma_service_level = _Checked(_count)
    ge_options = _Checked(checked_options)

    def __init__(self) -> None:
        self.ge_options = {}

    def generate_options(self) -> dict[str, str]:
        """Those that are set, over `ge_options`, as `LLMDataDist.init` takes them."""
        options = dict(self.ge_options)
        for name, value in vars(self).items():
            if name != "ge_options" and name in vars(LLMConfig):
                options[option_key(name)] = _spelled(value)
        if self.device_id is not None:
            options["ge.session_device_id"] = _spelled(self.device_id).split(";")[0]
        return options

    gen_options = generate_options


LlmConfig = LLMConfig

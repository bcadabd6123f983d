"""One life of the engine, from init to finalize: its options, and the plait engine behind it."""

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping

import plait
from plait import kv

from llm_datadist._checks import require
from llm_datadist.configs import LLMRole, option_key, positive_milliseconds
from llm_datadist.status import CODES, V1_CODES, LLMException, LLMStatusCode, translated

LISTEN = option_key("listen_ip_info")
_V1_ROLES = {LLMRole.PROMPT: kv.Role.PREFILL, LLMRole.DECODER: kv.Role.DECODE}


def _invalid(key: str, text: str, remedy: str) -> LLMException:
    message = f"the option {key} is {text!r}; give {remedy}"
    return LLMException(message, status_code=LLMStatusCode.LLM_PARAM_INVALID)


def _flag(options: Mapping[str, str], attribute: str, default: bool = False) -> bool:
    text = options.get(key := option_key(attribute), str(int(default)))
    if text not in ("0", "1"):
        raise _invalid(key, text, '"0" or "1"')
    return text == "1"


def _numbers(options: Mapping[str, str], attribute: str) -> list[int]:
    text = options.get(key := option_key(attribute), "0")
    if not all(word.isdecimal() for word in text.split(";")):
        raise _invalid(key, text, "numbers from 0 up")
    return [int(word) for word in text.split(";")]


def _pool(options: Mapping[str, str], attribute: str) -> kv.Pool:
    text = options.get(key := option_key(attribute))
    if not text:
        return kv.Pool()
    with contextlib.suppress(ValueError, LookupError, TypeError):
        config = json.loads(text)
        size, shift = config["memory_size"], config.get("page_shift", 16)
        if type(size) is type(shift) is int and size > 0 and 10 <= shift <= 30:
            return kv.Pool(size, 1 << shift)
    raise _invalid(key, text, 'JSON with "memory_size", and perhaps a "page_shift" of 10 to 30')


def _devices(indices: list[int]) -> list[plait.Device | None]:
    """With no accelerator, host memory stands in for each."""
    for kind in ("ascend", "cuda"):
        if plait.Device.count(kind) > 0:
            return [plait.Device(kind, index) for index in indices]
    return [None] * len(indices)


class Session:
    def __init__(self, role: LLMRole, cluster_id: int, options: Mapping[str, str]) -> None:
        has_resources = option_key("local_comm_res") in options
        has_backend = option_key("transfer_backend") in options
        self.is_v1 = not _flag(options, "enable_cache_manager", has_resources)
        self.is_one_sided = not self.is_v1 and (
            _flag(options, "enable_remote_cache_accessible", has_resources) or has_backend
        )
        require(
            not has_backend or (not self.is_v1 and options.get(LISTEN)),
            "transfer_backend needs enable_cache_manager and listen_ip_info",
        )
        self.role, self.may_switch_role = role, _flag(options, "enable_switch_role")
        self.codes = V1_CODES if self.is_v1 else CODES
        key = option_key("sync_kv_timeout")
        self.timeout = positive_milliseconds(key, options.get(key, "1000")) / 1000
        self.link_seconds = _numbers(options, "link_total_time")[0]
        self._turns: dict[int, threading.Lock] = {}

        indices = _numbers(options, "device_id")
        self.device_count = len(indices)
        pools = _pool(options, "mem_pool_cfg"), _pool(options, "host_mem_pool_cfg")
        engine_role, self.listen = self._stance(role, options)
        with translated(self.codes):
            self.devices = _devices(indices)
            self.engine = kv.Engine(
                cluster_id,
                engine_role,
                listen=self.listen,
                timeout=self.timeout,
                devices=self.devices,
                pool=pools[0],
                host_pool=pools[1],
            )

    def _stance(self, role: LLMRole, options: Mapping[str, str]) -> tuple[kv.Role, str | None]:
        """The engine's role, and where it listens. One listener serves all devices."""
        addresses = [word for word in options.get(LISTEN, "").split(";") if word]
        if not self.is_v1:
            return kv.Role.MIXED, addresses[0] if addresses else None
        if role is not LLMRole.PROMPT:
            return _V1_ROLES.get(role, kv.Role.MIXED), None
        require(
            len(addresses) == self.device_count,
            f"a PROMPT needs {LISTEN}, with an address for each of its {self.device_count} devices",
        )
        return _V1_ROLES[role], addresses[0]

    def switch_role(self, role: LLMRole, options: Mapping[str, str]) -> None:
        if self.is_v1:
            require(
                self.may_switch_role and self.device_count == 1,
                "switching roles needs enable_switch_role, and a single device",
                LLMStatusCode.LLM_FEATURE_NOT_ENABLED,
            )
            require(role is not self.role, f"the role is {role.name} already")
        engine_role, listen = self._stance(role, options)
        with translated({**self.codes, plait.Status.EXISTS: LLMStatusCode.LLM_EXIST_LINK}):
            self.engine.switch_role(engine_role, listen=listen)
        self.role, self.listen = role, listen

    @contextlib.contextmanager
    def use(self) -> Iterator[kv.Engine]:
        require(not self.engine.closed, "the engine has been finalized", LLMStatusCode.LLM_FAILED)
        with translated(self.codes):
            yield self.engine

    @contextlib.contextmanager
    def turn(self, peer: int) -> Iterator[None]:
        """A link carries one transfer at a time."""
        require(
            peer != self.engine.id, f"cluster {peer} is this one; use copy_cache or copy_blocks"
        )
        lock = self._turns.setdefault(peer, threading.Lock())
        with lock, self.use():
            yield

    def require_role(self, role: LLMRole, action: str) -> None:
        require(
            not self.is_v1 or self.role is role,
            f"only a {role.name} may {action}, and this is a {self.role.name}",
        )

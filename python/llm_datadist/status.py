"""Status codes, and how plait's errors become them."""

import contextlib
import enum
from collections.abc import Iterator, Mapping

import plait

__all__ = ["LLMException", "LLMStatusCode", "Status"]

_FIRST = 0x5010B000


class LLMStatusCode(enum.IntEnum):
    """Any number that is not listed stands for LLM_FAILED."""

    LLM_SUCCESS = 0
    LLM_FAILED = 0xFFFFFFFF
    LLM_UNKNOWN_ERROR = -1
    LLM_DEVICE_MEM_ERROR = 507053
    LLM_SUSPECT_REMOTE_ERROR = 507057
    LLM_WAIT_PROCESS_TIMEOUT = _FIRST + 1
    LLM_KV_CACHE_NOT_EXIST = _FIRST + 2
    LLM_REPEAT_REQUEST = _FIRST + 3
    LLM_REQUEST_ALREADY_COMPLETED = _FIRST + 4
    LLM_PARAM_INVALID = _FIRST + 5
    LLM_ENGINE_FINALIZED = _FIRST + 6
    LLM_NOT_YET_LINK = _FIRST + 7
    LLM_ALREADY_LINK = _FIRST + 8
    LLM_LINK_FAILED = _FIRST + 9
    LLM_UNLINK_FAILED = _FIRST + 10
    LLM_NOTIFY_PROMPT_UNLINK_FAILED = _FIRST + 11
    LLM_CLUSTER_NUM_EXCEED_LIMIT = _FIRST + 12
    LLM_PROCESSING_LINK = _FIRST + 13
    LLM_DEVICE_OUT_OF_MEMORY = _FIRST + 14
    LLM_PREFIX_ALREADY_EXIST = _FIRST + 15
    LLM_PREFIX_NOT_EXIST = _FIRST + 16
    LLM_SEQ_LENOVERLIMIT = _FIRST + 17
    LLM_NO_FREE_BLOCK = _FIRST + 18
    LLM_BLOCKS_OUT_OF_MEMORY = _FIRST + 19
    LLM_EXIST_LINK = _FIRST + 24
    LLM_FEATURE_NOT_ENABLED = _FIRST + 25
    LLM_TIMEOUT = _FIRST + 26
    LLM_LINK_BUSY = _FIRST + 27
    LLM_OUT_OF_MEMORY = _FIRST + 28

    @classmethod
    def _missing_(cls, value: object) -> "LLMStatusCode":
        return cls.LLM_FAILED


class Status:
    """An object around a code."""

    def __init__(self, status: int) -> None:
        self.status = self.status_code = LLMStatusCode(status)

    def is_ok(self) -> bool:
        """Whether the code is LLM_SUCCESS."""
        return self.status_code is LLMStatusCode.LLM_SUCCESS


class LLMException(RuntimeError):
    """A failure, with its `status_code`, cause and remedy."""

    def __init__(
        self, *args: object, status_code: LLMStatusCode = LLMStatusCode.LLM_SUCCESS
    ) -> None:
        super().__init__(*args)
        self.status_code = status_code


Codes = Mapping[plait.Status, LLMStatusCode]

CODES: Codes = {
    plait.Status.ARG: LLMStatusCode.LLM_PARAM_INVALID,
    plait.Status.USAGE: LLMStatusCode.LLM_PARAM_INVALID,
    plait.Status.MISMATCH: LLMStatusCode.LLM_PARAM_INVALID,
    plait.Status.EXISTS: LLMStatusCode.LLM_PARAM_INVALID,
    plait.Status.NOMEM: LLMStatusCode.LLM_OUT_OF_MEMORY,
    plait.Status.PEER: LLMStatusCode.LLM_SUSPECT_REMOTE_ERROR,
    plait.Status.TIMEOUT: LLMStatusCode.LLM_TIMEOUT,
    plait.Status.UNSUPPORTED: LLMStatusCode.LLM_FEATURE_NOT_ENABLED,
    plait.Status.NOT_FOUND: LLMStatusCode.LLM_KV_CACHE_NOT_EXIST,
    plait.Status.NOT_LINKED: LLMStatusCode.LLM_NOT_YET_LINK,
}
V1_CODES: Codes = {
    **CODES,
    plait.Status.EXISTS: LLMStatusCode.LLM_FAILED,
    plait.Status.NOMEM: LLMStatusCode.LLM_DEVICE_OUT_OF_MEMORY,
    plait.Status.TIMEOUT: LLMStatusCode.LLM_WAIT_PROCESS_TIMEOUT,
}


@contextlib.contextmanager
def translated(codes: Codes, otherwise: LLMStatusCode = LLMStatusCode.LLM_FAILED) -> Iterator[None]:
    try:
        yield
    except plait.Error as error:
        raise LLMException(str(error), status_code=codes.get(error.status, otherwise)) from error

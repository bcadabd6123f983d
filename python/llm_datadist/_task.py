"""A transfer that follows the model, layer by layer."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from llm_datadist._checks import U32, integer, require
from llm_datadist.status import LLMException, LLMStatusCode

log = logging.getLogger("llm_datadist")


class Destination(NamedTuple):
    layers: range
    send: Callable[[int], None]  # takes one of those layers


class CacheTask:
    """A wait that expires gives the time-out code, and cancels nothing."""

    def __init__(
        self,
        await_layer: Callable[[int], bool],
        destinations: Sequence[Destination],
        timeout_code: LLMStatusCode,
    ) -> None:
        self._timeout_code = timeout_code
        self._code = LLMStatusCode.LLM_SUCCESS
        self._results: list[LLMStatusCode | None] = [None] * len(destinations)
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=(await_layer, destinations), daemon=True).start()

    def _run(self, await_layer: Callable[[int], bool], destinations: Sequence[Destination]) -> None:
        concerned: list[int] = []
        try:
            for layer in range(max(destination.layers.stop for destination in destinations)):
                covering = concerned = [i for i, d in enumerate(destinations) if layer in d.layers]
                require(await_layer(layer), f"synchronize_layer gave up on layer {layer}")
                for index in covering:
                    concerned = [index]
                    destinations[index].send(layer)
                    if layer == destinations[index].layers[-1]:
                        self._results[index] = LLMStatusCode.LLM_SUCCESS
        except Exception as error:
            log.exception("a layer-by-layer transfer failed")
            is_ours = isinstance(error, LLMException) and error.status_code
            self._code = LLMStatusCode(is_ours or LLMStatusCode.LLM_FAILED)
            for index in concerned:
                self._results[index] = self._code
        finally:
            self._ended.set()

    def _has_ended(self, timeout_in_millis: int | None) -> bool:
        if timeout_in_millis is None:
            return self._ended.wait()
        return self._ended.wait(integer("timeout_in_millis", timeout_in_millis, U32) / 1000)

    def synchronize(self, timeout_in_millis: int | None = None) -> LLMStatusCode:
        """Waits, and returns the code of the whole transfer."""
        return self._code if self._has_ended(timeout_in_millis) else self._timeout_code

    def get_results(self, timeout_in_millis: int | None = None) -> list[LLMStatusCode | None]:
        """One for each config; None for those that a failure left unfinished."""
        if self._has_ended(timeout_in_millis):
            return list(self._results)
        return [self._timeout_code] * len(self._results)

"""What the prefill server and the decode client share: the model, and a pool of KV blocks."""

import argparse
import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from plait import kv
from torch.utils.dlpack import from_dlpack
from transformers import AutoModelForCausalLM, DynamicCache

SERVER = 0  # the id of the server's engine
BLOCK_TOKENS = 16
PATIENCE_S = 120


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    options.add_argument("--address", default="127.0.0.1:7750", help="where the server listens")
    options.add_argument("--blocks", type=int, default=128, help="the size of the pool")
    return options


def order_key(request: int) -> kv.Key:
    """Names a request's prompt and its list of blocks, which are too long for a note."""
    return kv.Key.request(request, model=1)


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


class Model:
    def __init__(self, name: str) -> None:
        self.network: Any = AutoModelForCausalLM.from_pretrained(name)
        self.config = self.network.config
        names = inspect.signature(self.network.forward).parameters
        self.cache_argument = "cache" if "cache" in names else "past_key_values"

    @torch.inference_mode()
    def next_token(self, tokens: list[int], past: DynamicCache) -> int:
        output = self.network(
            torch.tensor([tokens]), logits_to_keep=1, **{self.cache_argument: past}
        )
        return int(output.logits[0, -1].argmax())


class BlockPool:
    """One paged cache. Tensors 2L and 2L + 1 hold the keys and the values of layer L."""

    def __init__(self, engine: kv.Engine, model: Model, blocks: int) -> None:
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        shape = (blocks, BLOCK_TOKENS, heads, width)
        self.layers: int = config.num_hidden_layers
        self.cache = engine.allocate(2 * self.layers, shape, model.network.dtype, paged=True)
        self.tensors = [from_dlpack(tensor) for tensor in self.cache.tensors()]
        self.free = list(range(blocks))

    def __str__(self) -> str:
        info = self.cache.engine.info()
        blocks = f"{len(self.free)} of {self.cache.shape[0]} blocks free"
        return f"{blocks}, {info.keys} keys, {info.transfers_open} transfers"

    @contextlib.contextmanager
    def blocks(self, tokens: int) -> Iterator[list[int]]:
        if blocks_for(tokens) > len(self.free):
            raise ValueError(f"the pool has no room for {tokens} tokens; raise --blocks")
        taken = [self.free.pop() for _ in range(blocks_for(tokens))]
        try:
            yield taken
        finally:
            self.free += taken

    def write(self, tensor: int, blocks: list[int], states: torch.Tensor) -> None:
        """`states` are as the model has them: 1 × heads × tokens × width."""
        for block, piece in zip(
            blocks, torch.split(states[0].transpose(0, 1), BLOCK_TOKENS), strict=True
        ):
            self.tensors[tensor][block, : len(piece)] = piece

    def read(self, tensor: int, blocks: list[int], tokens: int) -> torch.Tensor:
        return self.tensors[tensor][blocks].flatten(0, 1)[:tokens].transpose(0, 1)[None]

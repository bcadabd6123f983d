"""Computes the KV cache of each prompt, and pushes each layer while it computes the next."""

import contextlib
import json
from typing import Any

import numpy as np
import plait
import torch
from paged import PATIENCE_S, SERVER, BlockPool, Model, blocks_for, order_key, parser
from plait import kv
from transformers import DynamicCache


class PushingCache(DynamicCache):
    """The model hands over each layer's keys and values as soon as it has them."""

    def __init__(self, pool: BlockPool, blocks: list[int], push: kv.Transfer) -> None:
        super().__init__()
        self.pool, self.blocks, self.push = pool, blocks, push

    def update(
        self,
        key_states: torch.Tensor,
        value_states: torch.Tensor,
        layer_idx: int,
        *rest: Any,
        **named: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.push.done()  # raises if the client is gone, which saves the remaining layers
        self.pool.write(2 * layer_idx, self.blocks, key_states)
        self.pool.write(2 * layer_idx + 1, self.blocks, value_states)
        self.push.layers_ready(layer_idx + 1)
        return super().update(key_states, value_states, layer_idx, *rest, **named)


def fetch_order(
    engine: kv.Engine, model: Model, client: int, request: int, length: int
) -> list[int]:
    limit = model.config.max_position_embeddings
    if not 0 < length <= limit:
        raise ValueError(f"the prompt has {length} tokens; the model takes 1 to {limit}")
    order = np.empty((1, length + blocks_for(length)), np.int64)
    with engine.register([order]) as inbox:
        inbox.pull(client, order_key(request), tensors_per_layer=1)
    return list(map(int, order[0]))


def prefill(
    engine: kv.Engine, model: Model, pool: BlockPool, client: int, request: int, length: int
) -> int:
    order = fetch_order(engine, model, client, request, length)
    with pool.blocks(length) as blocks:
        here, there = kv.Part(blocks=blocks), kv.Part(blocks=order[length:])
        push = pool.cache.start_push(
            client, kv.Key.request(request), here, there, layered=True, tag=request
        )
        try:
            token = model.next_token(order[:length], PushingCache(pool, blocks, push))
            push.wait()
        finally:
            push.cancel()  # after which nothing reads the blocks
    return token


def serve(engine: kv.Engine, model: Model, pool: BlockPool, event: kv.Event) -> None:
    answer: dict[str, object]
    try:
        answer = {"token": prefill(engine, model, pool, event.peer, **json.loads(event.note))}
    except (plait.Error, ValueError, TypeError, IndexError) as error:
        answer = {"error": str(error)[:150]}
        print(f"failed: {error}", flush=True)
    with contextlib.suppress(plait.Error):
        engine.notify(event.peer, json.dumps(answer).encode())
    print(pool, flush=True)


def main() -> None:
    options = parser(__doc__).parse_args()
    model = Model(options.model)
    with kv.Engine(SERVER, listen=options.address, timeout=PATIENCE_S, events=True) as engine:
        pool = BlockPool(engine, model, options.blocks)
        print(f"listening on {engine.address}", flush=True)
        while event := engine.next_event():
            if event.kind is kv.EventKind.NOTE:
                serve(engine, model, pool, event)
            elif event.kind is kv.EventKind.UNLINKED:
                engine.unlink(event.peer, force=True)  # a broken link is remembered until then


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()

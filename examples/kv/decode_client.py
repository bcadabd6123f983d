"""Has prefill_server.py read each prompt, and generates the rest here."""

import json
import secrets
import sys

import numpy as np
import plait
from paged import PATIENCE_S, SERVER, BlockPool, Model, order_key, parser
from plait import kv
from transformers import AutoTokenizer, DynamicCache


def await_prefill(engine: kv.Engine) -> int:
    """Returns the first new token. The server answers once its push has ended."""
    while event := engine.next_event(PATIENCE_S):
        if event.kind is kv.EventKind.UNLINKED:
            raise event.error or ConnectionError("the server has closed the link")
        if event.kind is kv.EventKind.NOTE:
            answer = json.loads(event.note)
            if "error" in answer:
                raise ValueError(f"the server says: {answer['error']}")
            return int(answer["token"])
    raise TimeoutError(f"the server has not answered for {PATIENCE_S} s")


def prefill(
    engine: kv.Engine, pool: BlockPool, request: int, prompt: list[int]
) -> tuple[int, DynamicCache]:
    with pool.blocks(len(prompt)) as blocks:
        order = np.array([prompt + blocks], np.int64)
        # The server can write to the pool only while this ticket stands.
        pool.cache.bind_key(ticket := kv.Key.request(request))
        try:
            with engine.register([order], keys=[order_key(request)]):
                engine.notify(
                    SERVER, json.dumps({"request": request, "length": len(prompt)}).encode()
                )
                token = await_prefill(engine)
        finally:
            engine.remove_key(ticket)
        # This model's attention cannot read blocks in place.
        past = DynamicCache()
        for layer in range(pool.layers):
            keys, values = (pool.read(2 * layer + half, blocks, len(prompt)) for half in (0, 1))
            past.update(keys, values, layer)
    return token, past


def decode(model: Model, token: int, past: DynamicCache, count: int) -> list[int]:
    tokens = [token]
    room = model.config.max_position_embeddings - past.get_seq_length()
    while len(tokens) < min(count, room) and tokens[-1] != model.config.eos_token_id:
        tokens.append(model.next_token(tokens[-1:], past))
    return tokens


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tokens", type=int, default=30, help="how many to generate")
    arguments.add_argument("prompts", nargs="+")
    options = arguments.parse_args()
    model, tokenizer = Model(options.model), AutoTokenizer.from_pretrained(options.model)
    with kv.Engine(1 + secrets.randbits(63), timeout=PATIENCE_S, events=True) as engine:
        pool = BlockPool(engine, model, options.blocks)
        try:
            engine.link(SERVER, options.address)
            for request, text in enumerate(options.prompts):
                token, past = prefill(engine, pool, request, tokenizer.encode(text))
                tokens = decode(model, token, past, options.tokens)
                print(json.dumps({"text": tokenizer.decode(tokens), "tokens": tokens}), flush=True)
            engine.unlink(SERVER)
        except (plait.Error, ValueError, OSError) as error:
            print(f"failed: {error}\n{pool}")
            sys.exit(1)


if __name__ == "__main__":
    main()

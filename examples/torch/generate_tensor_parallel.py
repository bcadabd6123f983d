"""Generates text with a GPT-2 model whose layers are split between the ranks.

torchrun --standalone --nproc-per-node 2 generate_tensor_parallel.py "The ranks agreed that"
"""

import argparse
import time
from typing import Any

import torch
import torch.distributed as dist
from plait.torch.layers import ColumnParallelLinear, RowParallelLinear
from torch import Tensor, nn
from transformers import AutoTokenizer, GPT2LMHeadModel


def as_linear(layer: Any, outputs: int = 1) -> nn.Linear:
    """GPT-2 stores [in, out]. If it computes several `outputs` side by side, the columns are
    reordered so that each rank's share has some of each."""

    def regroup(columns: Tensor) -> nn.Parameter:
        by_rank = torch.unflatten(columns, 0, (outputs, dist.get_world_size(), -1)).transpose(0, 1)
        return nn.Parameter(by_rank.flatten(0, 2))

    linear = nn.Linear(layer.weight.shape[0], layer.weight.shape[1], device="meta")
    linear.weight, linear.bias = regroup(layer.weight.T), regroup(layer.bias)
    return linear


def split(model: Any) -> None:
    size = dist.get_world_size()
    if model.config.n_head % size != 0:
        raise SystemExit(f"{size} ranks cannot share the model's {model.config.n_head} heads")
    for block in model.transformer.h:
        block.attn.num_heads //= size
        block.attn.split_size //= size
        attn, mlp = block.attn, block.mlp
        attn.c_attn = ColumnParallelLinear.from_linear(as_linear(attn.c_attn, outputs=3)).pack()
        attn.c_proj = RowParallelLinear.from_linear(as_linear(attn.c_proj)).pack()
        mlp.c_fc = ColumnParallelLinear.from_linear(as_linear(mlp.c_fc)).pack()
        mlp.c_proj = RowParallelLinear.from_linear(as_linear(mlp.c_proj)).pack()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=40)
    options = parser.parse_args()

    dist.init_process_group("plait")
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    model: Any = GPT2LMHeadModel.from_pretrained(options.model)
    split(model)

    prompt = tokenizer(options.prompt, return_tensors="pt")
    dist.barrier()
    start = time.perf_counter()
    (tokens,) = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)
    rate = (len(tokens) - prompt.input_ids.numel()) / (time.perf_counter() - start)
    if dist.get_rank() == 0:
        print(f"{tokenizer.decode(tokens)}\n{rate:.1f} tokens per second")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""Generates text with a GPT-2 model whose layers are split between the ranks.

torchrun --standalone --nproc-per-node 2 generate_tensor_parallel.py "The ranks agreed that"
"""

import argparse
import time
from typing import Any

import torch.distributed as dist
from torch import Tensor, nn
from transformers import AutoTokenizer, GPT2LMHeadModel


def own_part(weight: Tensor, dim: int) -> Tensor:
    return weight.detach().chunk(dist.get_world_size(), dim)[dist.get_rank()].clone()


class SplitByColumns(nn.Module):
    """Gives this rank's share of each of the `outputs` that a layer computes side by side."""

    def __init__(self, layer: Any, outputs: int = 1) -> None:
        super().__init__()
        self.weight = own_part(layer.weight.unflatten(-1, (outputs, -1)), -1).flatten(-2)
        self.bias = own_part(layer.bias.unflatten(-1, (outputs, -1)), -1).flatten(-2)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class SplitByRows(nn.Module):
    """Takes this rank's share of the input, and gives the whole output."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight: Tensor = own_part(layer.weight, 0)
        self.bias: Tensor = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        y = x @ self.weight
        dist.all_reduce(y)
        return y + self.bias


def split(model: Any) -> None:
    size = dist.get_world_size()
    if model.config.n_head % size != 0:
        raise SystemExit(f"{size} ranks cannot share the model's {model.config.n_head} heads")
    for block in model.transformer.h:
        block.attn.num_heads //= size
        block.attn.split_size //= size
        block.attn.c_attn = SplitByColumns(block.attn.c_attn, outputs=3)
        block.attn.c_proj = SplitByRows(block.attn.c_proj)
        block.mlp.c_fc = SplitByColumns(block.mlp.c_fc)
        block.mlp.c_proj = SplitByRows(block.mlp.c_proj)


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

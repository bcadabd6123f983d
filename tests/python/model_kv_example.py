"""The prefill server and the decode client, on a model that is downloaded."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "kv"
MODEL = "distilbert/distilgpt2"
PROMPTS = [
    "A",
    "The quick brown fox jumps over the lazy dog, and then",
    "To be or not to be. " * 60,
]
WHOLE = "128 of 128 blocks free, 0 keys, 0 transfers"

# The server, which stops with half of the layers sent until it is told to go on.
HALTING = f"""
import runpy, sys
from plait.kv import Transfer
sys.path.insert(0, {str(EXAMPLES)!r})
release = Transfer.layers_ready

def halt_once(push, count):
    release(push, count)
    if count == 3:
        Transfer.layers_ready = release
        print("halfway")
        input()

Transfer.layers_ready = halt_once
runpy.run_module("prefill_server", run_name="__main__")
"""


@pytest.fixture(scope="module", autouse=True)
def expected():
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(MODEL),
        AutoTokenizer.from_pretrained(MODEL),
    )
    prompts = [torch.tensor([tokenizer.encode(text)]) for text in PROMPTS]
    return [
        model.generate(p, max_new_tokens=12, do_sample=False)[0, p.numel() :].tolist()
        for p in prompts
    ]


def start_server(launch, *program):
    server = launch(*program, "--address", "127.0.0.1:0")
    address = server.hear().removeprefix("listening on ")
    client = (EXAMPLES / "decode_client.py", "--address", address, "--tokens", 12)
    return server, lambda *prompts: launch(*client, *prompts)


def tokens_of(client):
    return [json.loads(line)["tokens"] for line in client.finish().splitlines()]


def test_the_tokens_are_those_of_one_process(launch, expected):
    server, start_client = start_server(launch, EXAMPLES / "prefill_server.py")
    assert tokens_of(start_client(*PROMPTS)) == expected
    assert [server.hear() for _ in PROMPTS] == [WHOLE] * len(PROMPTS)


def test_the_server_outlives_a_killed_client_and_a_bad_prompt(launch, expected, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORTS", "tcp")
    server, start_client = start_server(launch, "-c", HALTING)
    client = start_client(PROMPTS[2])
    assert server.hear() == "halfway"
    client.kill()
    client.wait()
    server.say()
    failure = server.hear()
    assert failure.startswith("failed: ")
    assert "broke: it died" in failure
    assert server.hear() == WHOLE

    client = start_client(PROMPTS[1], "word " * 1100)
    assert json.loads(client.hear())["tokens"] == expected[1]
    assert "the model takes 1 to 1024" in client.hear()
    assert client.hear() == WHOLE


def test_the_client_hears_of_a_killed_server(launch):
    server, start_client = start_server(launch, "-c", HALTING)
    client = start_client(PROMPTS[2])
    assert server.hear() == "halfway"
    server.kill()
    failure = client.hear()
    assert failure.startswith("failed: ")
    assert "the link to engine 0 broke: it died" in failure
    assert (client.hear(), client.wait()) == (WHOLE, 1)

from torchrun import torchrun
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, PROMPT, TOKENS = "distilbert/distilgpt2", "The ranks of the job agreed that", 24


def test_split_models_give_the_tokens_of_one_process():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    (tokens,) = AutoModelForCausalLM.from_pretrained(MODEL).generate(
        **tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=TOKENS, do_sample=False
    )
    assert len(set(tokens[-TOKENS:].tolist())) > TOKENS // 2  # real text, not one token repeated
    with torchrun(2, "generate_tensor_parallel.py", PROMPT, f"--tokens={TOKENS}") as job:
        output = job.stdout.read()
        assert job.wait() == 0
    assert output.splitlines()[:-1] == f"{tokenizer.decode(tokens)}\n".splitlines()

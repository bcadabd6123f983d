"""The snippets in C and Python run, but for those that need a peer of their own or PyTorch."""

import json
import os
import re
import socket
import sys
from subprocess import PIPE, Popen

import numpy as np
import plait
import pytest
from manual import BUILD, PAGES, PLAIT, ROOT, run
from plait import kv

SECRET = "the secret of these tests"
RANKS = {"collectives": 3, "recovery": 2, "backup-path": 4}
ONLY_COMPILED = {"transfers", "from-nccl"}
ON_A_GPU = {"devices", "device-collectives"}
FRAGMENTS = [name for name, page in PAGES.items() if page.snippets("c") and name != "install"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def on_loopback(snippet, port):
    snippet = re.sub(r'"(0\.0\.0\.0|prefill-host):\d+"', f'"127.0.0.1:{port}"', snippet)
    return re.sub(r'"192\.0\.2\.\d+"', '"127.0.0.1"', snippet).replace(", 26000)", f", {port})")


def compile_c(folder, text):
    (folder / "snippet.c").write_text(text)
    includes = [f"-I{ROOT / where}" for where in ("include", "compat", "tests/docs")]
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lplait"]
    flags = ["-std=c11", "-Wall", "-Werror", "-Wno-unused", *os.environ["CFLAGS"].split()]
    command = [os.environ["CC"], *flags, *includes, "snippet.c", "-o", "snippet", *library]
    run(*command, cwd=folder, env=os.environ | {"LD_PRELOAD": ""})
    return folder / "snippet"


def test_the_first_program_counts_its_ranks(tmp_path):
    program = compile_c(tmp_path, *PAGES["install"].snippets("c"))
    assert run(PLAIT, "run", "-n", "4", program).count("counts 4 ranks\n") == 4


def as_one_fragment(name):
    snippets = PAGES[name].snippets("c")
    if name == "kv-cache":
        both_sides, *sides = snippets
        return "".join(f"{{\n{both_sides}{side}}}\n" for side in sides)
    return "".join(snippets)


@pytest.mark.parametrize("name", FRAGMENTS)
def test_c_fragments(name, tmp_path):
    text = on_loopback(as_one_fragment(name), free_port())
    functions, statements = re.fullmatch(r"(static .*\n}\n)?(.*)", text, re.DOTALL).groups("")
    program = compile_c(
        tmp_path,
        f'#include "surroundings.h"\n{functions}static void fragment(void) {{\n{statements}}}\n'
        "int main(void) { return run_fragment(fragment); }\n",
    )
    if name in ONLY_COMPILED:
        return
    server = {"server_id": "127.0.0.1", "device": [{"rank_id": 0, "host_port": free_port()}]}
    (tmp_path / "table.json").write_text(
        json.dumps({"status": "completed", "server_list": [server]})
    )
    doubles = {"LD_LIBRARY_PATH": str(BUILD / "doubles")} if name in ON_A_GPU else {}
    ranks = str(RANKS.get(name, 1))
    run(PLAIT, "run", "-n", ranks, program, cwd=tmp_path, env=os.environ | doubles)


def test_the_rank_table_prints_as_shown(tmp_path):
    page = PAGES["rank-tables"]
    (tmp_path / "table.json").write_text(*page.snippets("json"))
    command, _, output = page.snippets("console")[0].removeprefix("$ plait ").partition("\n")
    assert run(PLAIT, *command.split(), cwd=tmp_path) == output


def run_python(name, port, **names):
    """Returns the names that each snippet leaves, which also keeps what it made alive."""
    left = []
    for snippet in PAGES[name].snippets("python"):
        if "torch." not in snippet:
            left.append({"plait": plait, "kv": kv, **names})
            exec(on_loopback(snippet, port), left[-1])
    return left


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("PLAIT_TOKEN", SECRET)


def test_every_page_with_python_is_run_here():
    with_python = {name for name, page in PAGES.items() if page.snippets("python")}
    assert with_python - {"pytorch"} == {"python", "matmul", "from-llm-datadist"}


def test_python_page():
    sent, received, total = np.arange(4.0), np.zeros(4), np.zeros(4)
    own_tensors = [np.ones((2, 16, 2, 4), np.float16) for _ in range(2)]
    names = {"gradients": sent, "total": total, "compute_something_else": object}
    names |= {"outgoing": sent, "incoming": received, "left": 0, "right": 0}
    names |= {"layers": 1, "blocks": 8, "heads": 2, "width": 4, "own_tensors": own_tensors}
    with plait.init() as comm:
        run_python("python", free_port(), comm=comm, from_dlpack=np.from_dlpack, **names)
    assert received.tolist() == total.tolist() == sent.tolist()
    assert not np.any(own_tensors)


def test_matmul_page():
    x, weight = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((4, 3), np.float32)
    bias = np.arange(4, dtype=np.float32)
    with plait.init() as comm:
        gather, packed = run_python("matmul", None, comm=comm, x=x, weight=weight, bias=bias)
    assert np.array_equal(gather["y"], x @ weight.T + bias)
    assert np.array_equal(packed["y"], x @ weight.T)


def test_llm_datadist_page():
    port = free_port()
    prompt, decoder = (on_loopback(s, port) for s in PAGES["from-llm-datadist"].snippets("python"))
    serve = f"{prompt}print('ready', flush=True)\nimport sys; sys.stdin.read()"
    with Popen([sys.executable, "-c", serve], stdin=PIPE, stdout=PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        assert run(sys.executable, "-c", f"{decoder}print(code.name)") == "LLM_SUCCESS\n"

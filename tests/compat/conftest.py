import pytest
from harness import Sandbox


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.env = {k: v for k, v in sandbox.env.items() if not k.startswith(("NCCL_", "HCCL_"))}
    # A preloaded drop-in comes before a sanitizer's runtime, but replaces nothing of it.
    # LeakSanitizer can misjudge, and crash on, the thread-local storage of a library from dlopen.
    sandbox.env["ASAN_OPTIONS"] = "verify_asan_link_order=0:intercept_tls_get_addr=0"
    yield sandbox
    sandbox.close()

"""Keeps torch.compile out of the back end, as it stays out of one written in C++."""

from types import FunctionType

from torch._C._dynamo import eval_frame

_SKIP = eval_frame._FrameAction.SKIP
_SKIP_WITH_CALLEES = eval_frame._FrameExecStrategy(_SKIP, _SKIP)


def hide(*classes: type) -> None:
    """Unlike torch.compiler.disable, this costs nothing at a call and imports no compiler."""
    for method in (member for cls in classes for member in vars(cls).values()):
        if isinstance(method, FunctionType):
            method._torchdynamo_disable = True  # type: ignore[attr-defined]
            eval_frame.set_code_exec_strategy(method.__code__, _SKIP_WITH_CALLEES)

"""The fused products from Python: modes from shapes, other libraries' types, and refusals."""

from array import array

import ml_dtypes
import numpy as np
import plait
import pytest
import torch
from torch.testing import assert_close

E4M3, E5M2, BF16, F32 = torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float32
BLOCK_128, MX_32 = 549764202624, 4295032864
E2M1_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def random(seed, *shape, dtype=F32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def integers(seed, low, high, *shape):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed))


def nibbles(codes):
    return ((codes[:, 0::2] & 15) | (codes[:, 1::2] & 15) << 4).to(torch.uint8)


def spread(scale, rows, columns, shape):
    wide = scale.double().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return wide[: shape[0], : shape[1]]


def close(got, expected):
    assert_close(got.double(), expected, rtol=0, atol=2e-6 * expected.abs().max().item())


def test_the_documented_example(pair):
    def rank(comm):
        x1 = torch.tensor([[1, 2], [3, 4]]).to(E4M3)[comm.rank : comm.rank + 1]
        x2 = torch.tensor([[2], [-3]]).to(E4M3)
        return plait.all_gather_matmul(
            x1, x2, torch.ones(1), 2.0, 0.25, 4.0, comm, y_dtype=0, is_amax_out=True, world_size=2
        )

    for y, gathered, amax in pair.run(rank):
        assert (y.tolist(), amax.tolist()) == ([[-6], [-10]], [2.5])
        assert gathered.dtype == E4M3 and gathered.float().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("way", ["plain", "flags", "views", "gaps", "packed"])
def test_layouts(trio, way):
    shards, x2, bias = [random(r, 5, 18) for r in range(3)], random(9, 18, 7), random(8, 7)

    def rank(comm):
        a, b, flags = shards[comm.rank], x2, {}
        if way == "flags":
            a, b = a.T.contiguous(), b.T.contiguous()
            flags = {"is_trans_a": True, "is_trans_b": True}
        elif way == "views":
            a, b = a.T.contiguous().T, b.T.contiguous().T
        elif way == "gaps":
            a, b = a.repeat(1, 2)[:, :18], b.repeat_interleave(2, 1)[:, ::2]
        elif way == "packed":
            b = plait.PackedWeights(b.T.contiguous(), is_trans_b=True)
        return plait.all_gather_matmul(a, b, bias, group=comm, comm_turn=2, **flags)

    for y, gathered, amax in trio.run(rank):
        assert torch.equal(gathered, torch.cat(shards)) and amax is None
        close(y, gathered.double() @ x2.double() + bias)


def test_gathering_the_weights(pair):
    x1, weights = random(0, 3, 8), [integers(r, -8, 8, 8, 6) for r in range(2)]
    scales = [random(r + 5, 1, 6) for r in range(2)]
    results = pair.run(
        lambda comm: plait.all_gather_matmul(
            x1,
            nibbles(weights[comm.rank]),
            x2_scale=scales[comm.rank],
            group=comm,
            gather_index=1,
            x2_dtype="int4",
        )
    )
    for y, gathered, _ in results:
        assert torch.equal(gathered, nibbles(torch.cat(weights, 1)))
        close(y, x1.double() @ torch.cat(weights, 1).double() * torch.cat(scales, 1))


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("x2_type", [E4M3, E5M2])
def test_against_scaled_mm(pair, by_row, x2_type):
    shards, x2 = (
        [random(r, 16, 64, dtype=E4M3) for r in range(2)],
        random(2, 32, 64, dtype=x2_type).T,
    )
    s1, s2 = (random(3, 32, 1), random(4, 1, 32)) if by_row else (random(3, 1), random(4, 1))

    def rank(comm):
        own = s1.chunk(2)[comm.rank] if by_row else s1
        return plait.all_gather_matmul(
            shards[comm.rank], x2, None, own, s2, group=comm, y_dtype=F32
        )

    for y, gathered, _ in pair.run(rank):
        close(y, torch._scaled_mm(gathered, x2, s1, s2, out_dtype=F32).double())


@pytest.mark.parametrize("stored", ["plain", "flag", "view", "packed view"])
@pytest.mark.parametrize(("group_size", "k"), [(BLOCK_128, 300), (128 << 16 | 128 << 32, 384)])
def test_blocks(pair, stored, group_size, k):
    shards, x2 = [random(r, 130, k, dtype=E4M3) for r in range(2)], random(2, k, 140, dtype=E4M3)
    s1, s2 = [random(3 + r, 2, 3) for r in range(2)], random(5, 3, 2)
    b, b_scale = {
        "plain": (x2, s2),
        "flag": (x2.T.contiguous(), s2.T.contiguous()),
        "view": (x2.T.contiguous().T, s2),
        "packed view": (plait.PackedWeights(x2.T.contiguous().T), s2),
    }[stored]
    options = {"group_size": group_size, "y_dtype": "f32", "is_trans_b": stored == "flag"}
    results = pair.run(
        lambda c: plait.all_gather_matmul(
            shards[c.rank], b, None, s1[c.rank], b_scale, group=c, **options
        )
    )
    whole = torch.cat(
        [x.double() * spread(s, 128, 128, x.shape) for x, s in zip(shards, s1, strict=True)]
    )
    for y, _, _ in results:
        close(y, whole @ (x2.double() * spread(s2, 128, 128, x2.shape)))


def test_mx_in_torchs_own_types():
    a, b = integers(0, 0, 16, 5, 96), integers(1, 0, 16, 7, 96)
    s1, s2 = (integers(seed, 120, 130, n, 2, 2).to(torch.uint8) for seed, n in ((2, 5), (3, 7)))
    x1, x2 = (nibbles(codes).view(torch.float4_e2m1fn_x2) for codes in (a, b))
    y, gathered, _ = plait.all_gather_matmul(
        x1,
        x2,
        x1_scale=s1.view(torch.float8_e8m0fnu),
        x2_scale=s2,
        is_trans_b=True,
        group_size=MX_32,
        y_dtype=F32,
    )
    left, right = (
        E2M1_VALUES[codes] * spread(2 ** (s.flatten(1).double() - 127), 1, 32, codes.shape)
        for codes, s in ((a, s1), (b, s2))
    )
    close(y, left @ right.T)
    assert gathered.dtype == x1.dtype and torch.equal(gathered.view(torch.uint8), nibbles(a))


def test_integers_with_ascends_packed_scales():
    x1, x2 = integers(0, -128, 128, 4, 50).char(), integers(1, -128, 128, 50, 3).char()
    scale = torch.tensor([[0.5, -3, 1.25]])
    packed = scale.view(torch.int32).long() & 0xFFFFFFFF | 1 << 46 | 5
    expected = (x1.double() @ x2.double() * scale).tolist()
    assert plait.matmul(x1, x2, x2_scale=packed, y_dtype=F32).tolist() == expected
    assert (
        plait.matmul(x1.numpy(), x2.numpy(), None, None, packed.numpy(), y_dtype=0).tolist()
        == expected
    )


def test_output_scales_by_tile():
    x1, x2, scales = random(0, 5, 4), random(1, 4, 7), random(2, 3, 2) * 300
    y = plait.matmul(x1, x2, quant_scale=scales, block_size=4 << 16 | 2 << 32, y_dtype=E4M3)
    expected = (plait.matmul(x1, x2) * spread(scales, 2, 4, (5, 7)).float()).clamp(-448, 448)
    assert torch.equal(y.float(), expected.to(E4M3).float())
    assert plait.matmul(torch.ones(1, 1), torch.full((1, 1), 16.0), y_dtype=34).tolist() == [[0x40]]


def test_sums(trio):
    x1, x2 = [random(r, 6, 4 + r) for r in range(3)], [random(r + 3, 4 + r, 5) for r in range(3)]
    bias, x3 = random(7, 5), random(8, 6, 5)
    total = sum(a.double() @ b.double() + bias + x3 for a, b in zip(x1, x2, strict=True))

    def rank(comm):
        operands = x1[comm.rank], x2[comm.rank], bias
        close(plait.matmul_all_reduce(*operands, group=comm, x3=x3), total)
        close(plait.matmul_reduce_scatter(*operands, group=comm, x3=x3), total.chunk(3)[comm.rank])

    trio.run(rank)


def test_a_sum_adds_its_bias_after_scaling_even_alone(alone):
    one = torch.ones(1, 1).to(E4M3)
    for group in (alone, ""):
        assert plait.matmul_all_reduce(one, one, torch.ones(1), 2, 3, group=group, y_dtype=F32) == 7
    assert plait.matmul(one, one, torch.ones(1), 2, 3, y_dtype=F32) == 12


def test_results_belong_to_the_library_of_x1():
    values = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    y, gathered, _ = plait.all_gather_matmul(values, values.T)
    assert y.dtype == gathered.dtype == values.dtype and y.tolist() == [[5, 14], [14, 50]]
    plain = memoryview(array("f", range(4))).cast("B").cast("f", (2, 2))
    assert memoryview(plait.matmul(plain, plain)).tolist() == [[2, 3], [6, 11]]


def test_in_a_group_and_on_a_stream(pair):
    x, out = random(0, 4, 4), torch.empty(8, 4)
    with plait.group():
        ys = [plait.all_gather_matmul(x.clone(), plait.PackedWeights(x), group=c)[0] for c in pair]
    with plait.Stream() as stream:
        assert plait.all_gather_matmul(x, x, group=pair[0], stream=stream, out=out)[0] is out
        plait.all_gather_matmul(x, x, group=pair[1])
    for y in (*ys, out):
        close(y, (x.double() @ x.double()).repeat(2, 1))


def test_empty():
    y, gathered, amax = plait.all_gather_matmul(
        torch.ones(0, 3), torch.ones(3, 2), is_amax_out=True
    )
    assert (y.shape, gathered.shape, amax.item()) == ((0, 2), (0, 3), 0)


FP8 = {"x1": torch.ones(4, 6).to(E4M3), "x2": torch.ones(6, 8).to(E4M3), "y_dtype": F32}
ONES = torch.ones


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"x1": ONES(6)}, r"`x1` has the shape \[6\]"),
        ({"x1": ONES(4, 6).double()}, "`x1` is float64"),
        ({"x2": ONES(5, 8)}, "`x2` is 5 x 8; expected 6 x 8"),
        ({"x1": ONES(4, 0), "x2": ONES(0, 8)}, "`k` is 0"),
        ({"x2": ONES(6, 8).half()}, "share a type"),
        ({"x2_dtype": "int4"}, "`x2` is float32, which cannot hold int4"),
        ({"bias": ONES(7)}, r"`bias` is float32 \[7\]; expected float32 \[8\]"),
        ({"bias": ONES(8).half()}, "`bias` is float16"),
        ({"x1_scale": ONES(1)}, "`x1_scale` is given"),
        ({"quant_scale": ONES(2)}, r"`quant_scale` .* expected float32 \[1\]"),
        ({"block_size": 2 << 16}, "needs `quant_scale`"),
        ({"group_size": MX_32}, "`group_size` .* must be 0"),
        ({"group_size": -1}, "`group_size` is -1"),
        ({"gather_index": 2}, "`gather_index` is 2"),
        ({"comm_turn": -1}, "is -1"),
        ({"comm_mode": "steam"}, "comm_mode"),
        ({"y_dtype": 99}, "`y_dtype` is 99"),
        ({"y_dtype": torch.int8}, "`y_type` is i8"),
        ({"out": ONES(4, 8)}, r"`out` .* expected float32 \[8, 8\]"),
        ({"out": ONES(8, 8).T}, "not contiguous"),
        ({"rank_size": 3}, "`rank_size` is 3, but the group has 2"),
        ({"world_size": 2, "group": ""}, "`world_size` is 2, but there is no `group`"),
        ({"group": 7}, "`group` is 7"),
        ({"group": "nobody"}, "`group` is not a process group"),
        (FP8, "needs `x2_scale`"),
        ({**FP8, "x2_scale": 1}, "needs `x1_scale`"),
        ({**FP8, "x1_scale": 1, "x2_scale": 1, "y_dtype": -1}, "`y_dtype` must name"),
        ({**FP8, "x1_scale": ONES(1), "x2_scale": ONES(1, 8)}, r"expected float32 \[4, 1\]"),
        ({**FP8, "x1_scale": ONES(1, 4), "x2_scale": ONES(4, 1)}, "4 scales do not divide k = 6"),
        ({**FP8, "x1_scale": ONES(1, 3), "x2_scale": ONES(2, 1)}, r"expected float32 \[1, 2\]"),
        ({**FP8, "x1_scale": ONES(4, 1, 2), "x2_scale": ONES(1, 8, 2)}, "expected float8_e8m0fnu"),
    ],
)
def test_refusals_come_before_any_communication(pair, arguments, words):
    with pytest.raises(plait.ArgumentError, match=words):
        plait.all_gather_matmul(
            **{"x1": ONES(4, 6), "x2": ONES(6, 8), "group": pair[0], **arguments}
        )
    pair.run(lambda comm: comm.barrier())


def test_a_call_cannot_contradict_its_packed_weights():
    x1, x2 = np.eye(2, dtype="f4"), np.array([[1, 2], [3, 4]], "f4")
    weights = plait.PackedWeights(x2, is_trans_b=True)
    assert (plait.matmul(x1, weights, is_trans_b=True, x2_dtype="f32") == x2.T).all()
    for name, value in (("is_trans_b", False), ("x2_dtype", "int4"), ("group_size", [1, 1, 32])):
        with pytest.raises(plait.ArgumentError, match=name):
            plait.matmul(x1, weights, **{name: value})


def test_misuse():
    with pytest.raises(TypeError, match="is_transb"):
        plait.matmul(ONES(2, 2), ONES(2, 2), is_transb=True)
    with plait.PackedWeights(ONES(2, 3)) as weights:
        assert weights.shape == (2, 3)
    with pytest.raises(plait.UsageError, match="closed"):
        plait.matmul(ONES(2, 2), weights)


def test_ranks_that_disagree(pair):
    def rank(comm):
        with pytest.raises(plait.MismatchError, match="3 x 2"):
            plait.all_gather_matmul(ONES(2 + comm.rank, 2), ONES(2, 2), group=comm)

    pair.run(rank)

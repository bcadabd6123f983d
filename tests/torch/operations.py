"""Every operation, with what it should give, on tensors of any type and layout."""

import warnings

import torch
import torch.distributed as dist

warnings.filterwarnings("ignore", ".*(deprecated|ComplexHalf).*")
GUARD = 3  # what lies around and between the elements of a view


def values(shape, dtype, *seeds):
    """Small whole numbers, whose sums are exact in every type."""
    generator = torch.Generator().manual_seed(hash(tuple(map(int, seeds))) & 0xFFFFFFFF)
    numbers = torch.randint(0, 2 if dtype == torch.bool else 3, shape, generator=generator)
    return (numbers * (1 + 2j) if dtype.is_complex else numbers).to(dtype)


def widened(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(widened(actual), widened(expected)), f"{actual} is not {expected}"


def contiguous(shape):
    return shape, lambda base: base


def strided(shape):
    return (*shape, 2), lambda base: base[..., 1]


def offset(shape):
    return (3, *shape), lambda base: base[1]


def transposed(shape):
    return shape[::-1], lambda base: base.permute(tuple(range(len(shape)))[::-1])


def channels_last(shape):
    return (*shape[:1], *shape[2:], *shape[1:2]), lambda b: b.movedim(-1, 1) if b.dim() > 1 else b


LAYOUTS = [contiguous, strided, offset, transposed, channels_last]


class Trial:
    """Makes one rank's tensors, and checks afterwards that only the outputs have changed."""

    def __init__(self, shape, dtype=torch.float32, layout=contiguous, later=False, group=None):
        self.shape, self.dtype, self.layout = tuple(shape), dtype, layout
        self.later, self.group = later, group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self.everyone, self.root = range(self.size), self.size - 1
        self.expected = []

    def of(self, *seeds):
        return values(self.shape, self.dtype, *seeds)

    def total(self, *seeds):
        return sum(widened(self.of(r, *seeds)) for r in self.everyone).to(self.dtype)

    def placed(self, content):
        base_shape, view_of = self.layout(tuple(content.shape))
        base = torch.full(base_shape, GUARD).to(self.dtype)
        return base, view_of(base).copy_(content)

    def tensor(self, before, after=None):
        base, view = self.placed(before)
        self.expected.append((base, self.placed(before if after is None else after)[0]))
        return view

    def output(self, after):
        return self.tensor(torch.full(after.shape, GUARD).to(self.dtype), after)

    def call(self, function, *arguments, **options):
        work = function(*arguments, group=self.group, async_op=self.later, **options)
        if self.later:
            work.wait()

    def check(self, operation):
        self.expected = []
        try:
            operation(self)
            for actual, expected in self.expected:
                assert_same(actual, expected)
        except Exception as error:
            how = f"{self.shape}, {self.dtype}, {self.layout.__name__}, later={self.later}"
            error.add_note(f"in {operation.__name__} of {how}")
            raise

    @property
    def global_root(self):
        return dist.get_global_rank(self.group or dist.group.WORLD, self.root)


def joined(parts):
    return torch.cat([torch.atleast_1d(part) for part in parts])


def all_reduce(t):
    t.call(dist.all_reduce, t.tensor(t.of(t.rank), t.total()))


def all_reduce_coalesced(t):
    t.call(dist.all_reduce_coalesced, [t.tensor(t.of(t.rank, i), t.total(i)) for i in range(3)])


def reduce(t):
    after = t.total() if t.rank == t.root else None
    t.call(dist.reduce, t.tensor(t.of(t.rank), after), t.global_root)


def reduce_scatter(t):
    inputs = [t.tensor(t.of(t.rank, r)) for r in t.everyone]
    t.call(dist.reduce_scatter, t.output(t.total(t.rank)), inputs)


def _scatter_pair(t, *seeds):
    input = t.tensor(joined(t.of(t.rank, r, *seeds) for r in t.everyone))
    return t.output(t.total(t.rank, *seeds)), input


def reduce_scatter_single(t):
    t.call(dist.reduce_scatter_tensor, *_scatter_pair(t))


def _coalesced(t, function, pairs):
    with dist._coalescing_manager(t.group, async_ops=t.later) as manager:
        for pair in pairs:
            function(*pair, group=t.group)
    manager.wait()


def reduce_scatter_coalesced(t):
    _coalesced(t, dist.reduce_scatter_tensor, [_scatter_pair(t, i) for i in range(2)])


def broadcast(t):
    t.call(dist.broadcast, t.tensor(t.of(t.rank), t.of(t.root)), t.global_root)


def all_gather(t):
    t.call(dist.all_gather, [t.output(t.of(r)) for r in t.everyone], t.tensor(t.of(t.rank)))


def _gather_pair(t, *seeds):
    return t.output(joined(t.of(r, *seeds) for r in t.everyone)), t.tensor(t.of(t.rank, *seeds))


def all_gather_single(t):
    t.call(dist.all_gather_into_tensor, *_gather_pair(t))


def all_gather_single_coalesced(t):
    _coalesced(t, dist.all_gather_into_tensor, [_gather_pair(t, i) for i in range(2)])


def all_gather_coalesced(t):
    outputs = [[t.output(t.of(r, i)) for i in range(2)] for r in t.everyone]
    t.call(dist.all_gather_coalesced, outputs, [t.tensor(t.of(t.rank, i)) for i in range(2)])


def gather(t):
    outputs = [t.output(t.of(r)) for r in t.everyone] if t.rank == t.root else None
    t.call(dist.gather, t.tensor(t.of(t.rank)), outputs, t.global_root)


def gather_single(t):
    output, input = _gather_pair(t) if t.rank == t.root else (None, t.tensor(t.of(t.rank)))
    t.call(dist.gather_single, input, output, t.global_root)


def scatter(t):
    inputs = [t.tensor(t.of(r)) for r in t.everyone] if t.rank == t.root else None
    t.call(dist.scatter, t.output(t.of(t.rank)), inputs, t.global_root)


def all_to_all(t):
    outputs = [t.output(t.of(r, t.rank)) for r in t.everyone]
    t.call(dist.all_to_all, outputs, [t.tensor(t.of(t.rank, r)) for r in t.everyone])


def all_to_all_single(t):
    output = t.output(joined(t.of(r, t.rank) for r in t.everyone))
    t.call(dist.all_to_all_single, output, t.tensor(joined(t.of(t.rank, r) for r in t.everyone)))


def _uneven(t, source, target):
    return values(((2 * source + target) % 3, *t.shape), t.dtype, source, target)


def all_to_all_with_splits(t):
    sent = [_uneven(t, t.rank, r) for r in t.everyone]
    received = [_uneven(t, r, t.rank) for r in t.everyone]
    tensors = t.output(joined(received)), t.tensor(joined(sent))
    t.call(dist.all_to_all_single, *tensors, list(map(len, received)), list(map(len, sent)))


def uneven_all_to_all(t):
    outputs = [t.output(_uneven(t, r, t.rank)) for r in t.everyone]
    t.call(dist.all_to_all, outputs, [t.tensor(_uneven(t, t.rank, r)) for r in t.everyone])


def uneven_all_gather(t):
    outputs = [t.output(_uneven(t, r, 0)) for r in t.everyone]
    t.call(dist.all_gather, outputs, t.tensor(_uneven(t, t.rank, 0)))


def uneven_reduce_scatter(t):
    def part(source, target):
        return values((target, *t.shape), t.dtype, source, target)

    total = sum(widened(part(r, t.rank)) for r in t.everyone).to(t.dtype)
    t.call(dist.reduce_scatter, t.output(total), [t.tensor(part(t.rank, r)) for r in t.everyone])


def send_and_receive(t):
    after, before = (t.rank + 1) % t.size, (t.rank - 1) % t.size
    sending = dist.isend(t.tensor(t.of(t.rank)), group=t.group, group_dst=after, tag=7)
    dist.irecv(t.output(t.of(before)), group=t.group, group_src=before, tag=7).wait()
    sending.wait()


REDUCTIONS = [
    all_reduce,
    all_reduce_coalesced,
    reduce,
    reduce_scatter,
    reduce_scatter_single,
    reduce_scatter_coalesced,
    uneven_reduce_scatter,
]
MOVES = [
    broadcast,
    all_gather,
    all_gather_single,
    all_gather_single_coalesced,
    all_gather_coalesced,
    uneven_all_gather,
    gather,
    *([gather_single] if hasattr(dist, "gather_single") else []),
    scatter,
    all_to_all,
    all_to_all_single,
    all_to_all_with_splits,
    uneven_all_to_all,
    send_and_receive,
]
OPERATIONS = REDUCTIONS + MOVES

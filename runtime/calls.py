"""The calls of torch's operators that a function makes, and the memory that they can share."""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Call(NamedTuple):
    """`result = op(*args, **kwargs)`"""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    @property
    def mutates(self) -> bool:
        return bool(self.op._schema.is_mutable)

    @property
    def is_view(self) -> bool:
        """Whether it only looks at its first argument in another way, and computes nothing."""
        if self.mutates:
            return torch.Tag.inplace_view in self.op.tags
        return bool(_addresses(self.result) & _addresses(self.args[:1]))

    def moved(self, homes: dict[int, torch.UntypedStorage]) -> "Call":
        """With new tensors, whose shapes nothing else can change. Those at the addresses in
        `homes` move there, and the others keep their memory."""

        def move(x: Any) -> Any:
            if isinstance(x, list | tuple):
                return tuple(map(move, x))
            if not isinstance(x, Tensor):
                return x
            if (home := homes.get(_address(x))) is None:
                return x.detach()
            return x.new_empty(0).set_(home, x.storage_offset(), x.shape, x.stride())

        kwargs = {name: move(x) for name, x in self.kwargs.items()}
        return Call(self.op, move(self.args), kwargs, move(self.result))


def needed(calls: list[Call], kept: Any) -> list[Call]:
    """Without the calls that nothing reads, and with None for such parts of a result."""
    read, found = _addresses(kept), []
    for call in reversed(calls):
        if call.mutates or torch.Tag.nondeterministic_seeded in call.op.tags:
            found.append(call)
        elif _addresses(call.result) & read and isinstance(call.result, tuple):
            parts = tuple(x if _addresses(x) & read else None for x in call.result)
            found.append(call._replace(result=parts))
        elif _addresses(call.result) & read:
            found.append(call)
        else:
            continue
        read |= _addresses((call.args, call.kwargs))
    return found[::-1]


def cast_while_copying(calls: list[Call]) -> list[Call]:
    """Let a copy read what its source was widened from, so that `needed` can drop the widening."""
    narrow: dict[int, Call] = {}  # by the address of the result

    def original(x: Tensor) -> Tensor:
        cast = narrow.get(_address(x))
        if cast is None or cast.args[0].stride() != cast.result.stride():
            return x
        source = cast.args[0]
        return source.as_strided(x.shape, x.stride(), source.storage_offset() + x.storage_offset())

    found = []
    for call in calls:
        if call.op is torch.ops.aten._foreach_copy_.default:
            call = call._replace(args=(call.args[0], tuple(map(original, call.args[1]))))
        if call.mutates:
            changed = _addresses((call.args, call.kwargs))
            narrow = {at: x for at, x in narrow.items() if not changed & _addresses(x[1:])}
        elif call.op is torch.ops.aten._to_copy.default and _widens(call):
            narrow[_address(call.result)] = call
        found.append(call)
    return found


def _widens(call: Call) -> bool:
    return (call.args[0].dtype, call.result.dtype) == (torch.bfloat16, torch.float32)


def share_memory(calls: list[Call], kept: Any) -> list[Call]:
    """Let each result take the place of one that is no longer needed, which is still in the cache.
    The tensors in `kept` stay where they are."""
    last_use = {at: index for index, call in enumerate(calls) for at in _addresses(call[1:])}
    staying, homes = _addresses(kept), {}
    free: dict[int, list[torch.UntypedStorage]] = collections.defaultdict(list)  # by their size
    for index, call in enumerate(calls):
        for tensor in () if call.mutates else _tensors(call.result):
            if (at := _address(tensor)) not in staying and at not in homes:
                own = tensor.untyped_storage()
                homes[at] = free[own.nbytes()].pop() if free[own.nbytes()] else own
        for at in dict.fromkeys(map(_address, _tensors(call[1:]))):
            if at in homes and last_use[at] == index:
                free[homes[at].nbytes()].append(homes[at])
    return [call.moved(homes) for call in calls]


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _addresses(value: Any) -> set[int]:
    return set(map(_address, _tensors(value)))

"""`WIDTH` floats as one Numba value, so that code written for one pixel runs on many.

LLVM will not vectorise loops over a dozen planes that may alias, nor a warp. Here the vectors are
explicit instead: indexing `widen(array)` loads `WIDTH` neighbours, and arithmetic, `min`, `max`,
`abs` and `math.sqrt` act on all of them. LLVM splits them to fit whatever registers the CPU has.
"""

import inspect
import math
import operator
import sys
import zlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, overload, register_jitable, register_model

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # any wider, and the values no longer fit in the registers
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR, _WORDS, _HALVES = (ir.VectorType(kind, WIDTH) for kind in (_FLOAT, _INT, ir.IntType(16)))
_FUSED = ("contract",)  # multiply-adds may fuse; nothing is reordered or approximated


class _Lanes(types.Type):
    """`WIDTH` float32 values."""


class _Wide(types.Type):
    """An array whose every index stands for `WIDTH` elements. Bounds are not checked."""


_lanes = _Lanes("lanes")
_WIDE = {types.float32: _Wide("wide float32"), types.uint16: _Wide("wide bfloat16")}
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_Wide)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOAT.as_pointer()))
inlined: Any = register_jitable(forceinline=True, error_model="numpy")


def kernel(function: Any, inlining: ModuleType | None = None) -> Any:
    """Compile, and cache under a name that follows the code of other modules, which Numba does not watch."""
    sources = "".join(map(inspect.getsource, filter(None, [sys.modules[__name__], inlining])))
    function.__qualname__ += f"_{zlib.crc32(sources.encode()):x}"
    return numba.njit(function, cache=True, nogil=True, error_model="numpy")


def lowest(value: Any) -> float:
    """The least of the lanes; a single number is its own."""
    return value


def highest(value: Any) -> float:
    """The greatest of the lanes."""
    return value


def total(value: Any) -> float:
    """The sum of the lanes."""
    return value


@intrinsic
def widen(_: Any, array: Any) -> Any:
    """View a contiguous array `WIDTH` elements at a time: float32, or bfloat16 passed as uint16."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(context.make_array(array)(context, builder, args[0]).data, _FLOAT.as_pointer())

    return _WIDE[array.dtype](array), emit


def _define(function: Any, result: Any, emit: Callable[..., Any], *signatures: tuple) -> None:
    """Teach Numba `function` for these argument types; `emit` writes its LLVM instructions."""

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, args: tuple, _: Any) -> Any:
            return result(*args) if args in signatures else None

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = emit(builder, *(_spread(builder, a) if a.type == _FLOAT else a for a in args))
        return context.get_dummy_value() if result == types.none else value

    for signature in signatures:
        lower_builtin(function, *signature)(lower)


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [value])

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FUSED)


def _choose(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        for step in (n for n in (8, 4, 2, 1) if n < WIDTH):
            partner = _WORDS([lane ^ step for lane in range(WIDTH)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partner))
        return builder.extract_element(value, _INT(0))

    return emit


def _address(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    element = builder.gep(builder.bitcast(array, vector.element.as_pointer()), [index])
    return builder.bitcast(element, vector.as_pointer())


def _load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, _VECTOR), align=4)


def _store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, array, index, _VECTOR), align=4)


def _load_halves(builder: Any, array: Any, index: Any) -> Any:
    halves = builder.load(_address(builder, array, index, _HALVES), align=2)
    return builder.bitcast(builder.shl(builder.zext(halves, _WORDS), _WORDS([16] * WIDTH)), _VECTOR)


def _store_halves(builder: Any, array: Any, index: Any, value: Any) -> None:
    """A bfloat16 is the upper half of a float32, here rounded to the nearest and ties to even."""
    bits, sixteen = builder.bitcast(value, _WORDS), _WORDS([16] * WIDTH)
    odd = builder.and_(builder.lshr(bits, sixteen), _WORDS([1] * WIDTH))
    rounded = builder.lshr(builder.add(builder.add(bits, odd), _WORDS([0x7FFF] * WIDTH)), sixteen)
    builder.store(builder.trunc(rounded, _HALVES), _address(builder, array, index, _HALVES), align=2)


_ONE = (_lanes,)
_TWO = (_lanes, _lanes), (_lanes, types.float32), (types.float32, _lanes)
_define(operator.add, _lanes, _arithmetic("fadd"), *_TWO)
_define(operator.sub, _lanes, _arithmetic("fsub"), *_TWO)
_define(operator.mul, _lanes, _arithmetic("fmul"), *_TWO)
_define(operator.truediv, _lanes, _arithmetic("fdiv"), *_TWO)
_define(min, _lanes, _choose("<"), *_TWO)
_define(max, _lanes, _choose(">"), *_TWO)
_define(abs, _lanes, _llvm("fabs"), _ONE)
_define(math.sqrt, _lanes, _llvm("sqrt"), _ONE)
_define(lowest, types.float32, _reduce(_choose("<")), _ONE)
_define(highest, types.float32, _reduce(_choose(">")), _ONE)
_define(total, types.float32, _reduce(_arithmetic("fadd")), _ONE)
for _kind, _get, _set in (types.float32, _load, _store), (types.uint16, _load_halves, _store_halves):
    _define(operator.getitem, _lanes, _get, (_WIDE[_kind], types.intp))
    _define(operator.setitem, types.none, _set, (_WIDE[_kind], types.intp, _lanes))

for _reduction in (lowest, highest):
    overload(_reduction)(lambda value: (lambda value: value) if value != _lanes else None)

"""Vectors of `LANES` numbers for Numba kernels, built with Numba's extension API.

LLVM's loop vectorizer gains little on loops over a few dozen neighbors, and cannot filter them.
These vectors are portable LLVM types, which it splits into the registers of any CPU.

A vector supports the operators in `_INSTRUCTIONS` and `_COMPARISONS`, and `np.minimum`,
`np.maximum`, `np.sqrt`, `np.where` and `np.sum`. A scalar operand takes the vector's element type.
The Python body of each function below is its specification, and runs if the JIT is disabled.
No function checks bounds, so callers pad their arrays to whole vectors.
"""
# mypy: allow-untyped-calls, allow-untyped-decorators

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 16
LANE_INDEX = np.arange(LANES, dtype=np.int32)

Vector = NDArray[Any]
Index = Any  # an integer, or a tuple with one per axis; never negative

# The operator, its in-place form, and their LLVM instructions for floats and for integers.
_INSTRUCTIONS = (
    (operator.add, operator.iadd, "fadd", "add"),
    (operator.sub, operator.isub, "fsub", "sub"),
    (operator.mul, operator.imul, "fmul", "mul"),
    (operator.truediv, operator.itruediv, "fdiv", None),
    (operator.and_, operator.iand, None, "and_"),
    (operator.or_, operator.ior, None, "or_"),
    (operator.lshift, operator.ilshift, None, "shl"),
    (operator.rshift, operator.irshift, None, "ashr"),
)
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_REGISTER_BITS = 512  # of AVX-512, which compresses a register in one instruction
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def load(array: NDArray[Any], index: Index) -> Vector:
    """Return the elements of the C-contiguous `array` from `index` on, along its last axis."""
    return _get_window(array, index).copy()


def store(array: NDArray[Any], index: Index, values: Vector) -> None:
    """Write `values` where `load` would read them."""
    _get_window(array, index)[:] = values


def store_selected(array: NDArray[Any], index: Index, values: Vector, mask: Vector) -> None:
    """Write `values[mask]` from `index` on. The rest of the `LANES` elements become undefined."""
    _get_window(array, index)[: mask.sum()] = values[mask]


def gather(array: NDArray[Any], indices: Vector, offset: int) -> Vector:
    """Return the elements of the C-contiguous `array` at the flat `indices` plus `offset`."""
    return array.take(indices + offset)


def convert(values: Any, dtype: type[np.generic]) -> Vector:
    """Return `values` as a vector of `dtype`. A vector of floats converts only to integers."""
    return np.broadcast_to(values, LANES).astype(dtype)


def _get_window(array: NDArray[Any], index: Index) -> NDArray[Any]:
    *row, start = map(int, index if isinstance(index, tuple) else (index,))
    window: NDArray[Any] = array[tuple(row)][start : start + LANES]
    return window


# The rest of this module tells Numba the types of these functions, and their LLVM instructions.


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANES))


def _find_vector_type(*operands: types.Type) -> _VectorType | None:
    """Return the one vector type among `operands`, or None."""
    vector_types = {operand for operand in operands if isinstance(operand, _VectorType)}
    return vector_types.pop() if len(vector_types) == 1 else None


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    indices = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, indices)


def _broadcast(builder: Any, scalar: Any) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return _shuffle(builder, builder.insert_element(undefined, scalar, _INT32(0)), [0] * LANES)


def _to_vectors(context: Any, builder: Any, arg_types: Any, args: Any, dtype: Any) -> list[Any]:
    """Return `args` with each scalar broadcast to a vector of `dtype`."""
    return [
        arg
        if isinstance(arg_type, _VectorType)
        else _broadcast(builder, context.cast(builder, arg, arg_type, dtype))
        for arg_type, arg in zip(arg_types, args, strict=True)
    ]


def _call_intrinsic(builder: Any, name: str, vector: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, whose result has the type of `vector`."""
    full_name = f"llvm.{name}.v{vector.type.count}{vector.type.element.intrinsic_name}"
    function_type = ir.FunctionType(vector.type, [arg.type for arg in (vector, *args)])
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, [vector, *args])


def _register_binary(function: Any, emit: Callable[..., Any], dtype: Any = None) -> None:
    """Define `function` as `emit(builder, is_float, a, b)`, with elements of `dtype` if given."""

    def infer_type(a: Any, b: Any) -> _VectorType | None:
        vector_type = _find_vector_type(a, b)
        return _VectorType(dtype) if vector_type and dtype else vector_type

    def emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = next(arg.dtype for arg in signature.args if isinstance(arg, _VectorType))
        operands = _to_vectors(context, builder, signature.args, args, element)
        return emit(builder, isinstance(element, types.Float), *operands)

    type_callable(function)(lambda context: infer_type)
    for pair in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *pair)(emit_call)


def _emit_instruction(names: Any, builder: Any, is_float: bool, a: Any, b: Any) -> Any:
    return getattr(builder, names[not is_float])(a, b)


def _emit_comparison(symbol: str, builder: Any, is_float: bool, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, a, b)


def _emit_extremum(symbol: str, builder: Any, is_float: bool, a: Any, b: Any) -> Any:
    return builder.select(_emit_comparison(symbol, builder, is_float, a, b), a, b)


for _operator, _in_place_operator, *_names in _INSTRUCTIONS:
    _register_binary(_operator, partial(_emit_instruction, _names))
    _register_binary(_in_place_operator, partial(_emit_instruction, _names))
for _operator, _symbol in _COMPARISONS.items():
    _register_binary(_operator, partial(_emit_comparison, _symbol), types.boolean)
_register_binary(np.minimum, partial(_emit_extremum, "<"))
_register_binary(np.maximum, partial(_emit_extremum, ">"))


def _register(function: Any, infer_type: Any, *arg_types: Any) -> Any:
    """Type `function` with `infer_type`, and return the decorator for its lowering."""
    type_callable(function)(lambda context: infer_type)
    return lower_builtin(function, *arg_types)


@_register(np.sqrt, lambda values: _find_vector_type(values), _VectorType)
def _emit_sqrt(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_intrinsic(builder, "sqrt", *args)


@_register(np.where, lambda mask, a, b: _find_vector_type(a, b), _VectorType, types.Any, types.Any)
def _emit_where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.return_type.dtype
    return builder.select(*_to_vectors(context, builder, signature.args, args, dtype))


def _infer_sum_type(values: Any) -> Any:
    if not isinstance(values, _VectorType):
        return None
    return types.int64 if values.dtype == types.boolean else values.dtype


@_register(np.sum, _infer_sum_type, _VectorType)
def _emit_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, dtype = args[0], signature.args[0].dtype
    if dtype == types.boolean:
        return _count_set_lanes(builder, vector)
    add = builder.fadd if isinstance(dtype, types.Float) else builder.add
    while (half := vector.type.count // 2) > 0:
        lanes = range(half), range(half, 2 * half)
        vector = add(*(_shuffle(builder, vector, part) for part in lanes))
    return builder.extract_element(vector, _INT32(0))


def _count_set_lanes(builder: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _INT64))


def _get_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a pointer to the element of the array `args[0]` at the index `args[1]`."""
    (array_type, index_type, *_), (array, index, *_) = signature.args, args
    is_tuple = isinstance(index_type, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
    pairs = zip(indices, index_type if is_tuple else [index_type], strict=True)
    offsets = [context.cast(builder, *pair, types.intp) for pair in pairs]
    array = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, array, offsets)


def _infer_load_type(array: Any, index: Any) -> _VectorType | None:
    return _VectorType(array.dtype) if array.layout == "C" else None


def _infer_gather_type(array: Any, indices: Any, offset: Any) -> _VectorType | None:
    return _infer_load_type(array, indices)


def _infer_store_type(array: Any, index: Any, values: Any) -> Any:
    return types.none if array.mutable and values == _infer_load_type(array, index) else None


def _infer_selected_store_type(array: Any, index: Any, values: Any, mask: Any) -> Any:
    return _infer_store_type(array, index, values)


def _store_unaligned(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


@_register(load, _infer_load_type, types.Array, types.Any)
def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _get_pointer(context, builder, signature, args)
    vector_type = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(pointer, vector_type.as_pointer()), align=1)


@_register(store, _infer_store_type, types.Array, types.Any, _VectorType)
def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _store_unaligned(builder, args[2], _get_pointer(context, builder, signature, args))
    return context.get_dummy_value()


@_register(
    store_selected, _infer_selected_store_type, types.Array, types.Any, _VectorType, _VectorType
)
def _emit_store_selected(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _get_pointer(context, builder, signature, args)
    lane_count = min(_REGISTER_BITS // signature.args[2].dtype.bitwidth, LANES)
    for start in range(0, LANES, lane_count):
        values, mask = (
            _shuffle(builder, arg, range(start, start + lane_count)) for arg in args[2:]
        )
        undefined = ir.Constant(values.type, ir.Undefined)
        packed = _call_intrinsic(builder, "experimental.vector.compress", values, mask, undefined)
        _store_unaligned(builder, packed, pointer)
        pointer = builder.gep(pointer, [_count_set_lanes(builder, mask)])
    return context.get_dummy_value()


@_register(gather, _infer_gather_type, types.Array, _VectorType, types.Integer)
def _emit_gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # Separate loads: the gather instruction is slower on many CPUs.
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    data = builder.gep(data, [args[2]])
    result = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
    for lane in map(_INT32, range(LANES)):
        offset = builder.zext(builder.extract_element(args[1], lane), _INT64)
        result = builder.insert_element(result, builder.load(builder.gep(data, [offset])), lane)
    return result


@_register(convert, lambda values, dtype: _VectorType(dtype.dtype), types.Any, types.NumberClass)
def _emit_convert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    source, target = signature.args[0], signature.return_type
    if not isinstance(source, _VectorType):
        return _to_vectors(context, builder, [source], args[:1], target.dtype)[0]
    if isinstance(source.dtype, types.Float):
        emit = builder.fptosi
    else:
        emit = builder.sitofp if isinstance(target.dtype, types.Float) else builder.sext
    return emit(args[0], context.get_value_type(target))

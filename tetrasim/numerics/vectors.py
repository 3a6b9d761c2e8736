"""Fixed-width float32 vectors, and pointers, for kernels.

A vector is an LLVM value of 8 to 64 *lanes*. LLVM splits it over whatever registers the processor
has, so one source serves SSE, AVX2, AVX-512 and NEON with the same result. ``+ - * / abs`` and
comparisons work lane by lane, and a number stands for a vector filled with it. A comparison
gives a mask, which has ``&`` and ``|``.

A pointer has ``p[i]`` and ``p + i``. A negative index reaches before the pointer, as a negative
time does in a formula. Nothing is bounds-checked. Widths and counts must be constants.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tetrasim.numerics.jit import register_lanes

# These exist only inside compiled code; the names are for the reader.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

LANES = 16  # for sums across lanes, whose order must be the same on every processor
REGISTER = register_lanes()  # for work in which the lanes never meet: more would not fit
_FLOAT, _INDEX, _INT = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    element = _FLOAT

    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(self.element, width)
        super().__init__(f"{type(self).__name__}{width}")


class _Floats(_Vector):
    pass


class _Mask(_Vector):
    element = ir.IntType(1)


@register_model(_Floats)
@register_model(_Mask)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def _primitive(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    order = [int(lane) for lane in lanes]
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """The value as a vector, repeating it if it is a number."""
    if isinstance(kind, _Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    empty = ir.Constant(ir.VectorType(_FLOAT, width), None)
    return _shuffle(builder, builder.insert_element(empty, number, _INDEX(0)), empty, [0] * width)


def _width(*kinds: Any) -> int:
    """The width that the vectors among these types share, or 0."""
    widths = {kind.width for kind in kinds if isinstance(kind, _Vector)}
    return widths.pop() if len(widths) == 1 else 0


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    width = _width(*signature.args)
    pairs = zip(values, signature.args, strict=True)
    return [_spread(context, builder, value, kind, width) for value, kind in pairs]


def _llvm(builder: Any, name: str, value: Any) -> Any:
    shape = ir.FunctionType(value.type, [value.type])
    name = f"llvm.{name}.v{value.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [value])


# Arithmetic


def _lanewise(function: Any, emit: Any, takes: type = _Floats, gives: type = _Floats) -> None:
    """Define a function of one or two vectors; `emit` builds its LLVM instructions."""

    @type_callable(function)
    def result_type(_: Any) -> Any:
        def typer(a: Any, b: Any = None) -> Any:
            fits = all(isinstance(kind, takes | types.Number) for kind in (a, b or a))
            return gives(_width(a, b)) if fits and _width(a, b) else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values))

    for kinds in [(takes,), (takes, takes), (takes, types.Number), (types.Number, takes)]:
        lower_builtin(function, *kinds)(lower)


def _compare(sign: str) -> Any:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _prefer(sign: str) -> Any:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _form in (_name, "i" + _name):
        _lanewise(getattr(operator, _form), getattr(ir.IRBuilder, _emit))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _lanewise(getattr(operator, _name), _compare(_sign), gives=_Mask)
_lanewise(operator.and_, ir.IRBuilder.and_, _Mask, _Mask)
_lanewise(operator.or_, ir.IRBuilder.or_, _Mask, _Mask)
_lanewise(operator.neg, ir.IRBuilder.fneg)
_lanewise(abs, lambda builder, a: _llvm(builder, "fabs", a))


def _function(emit: Any) -> Any:
    def compiled_only(*vectors: Vector) -> Vector:
        raise NotImplementedError("vectors exist only inside kernels")

    _lanewise(compiled_only, emit)
    return compiled_only


maximum = _function(_prefer(">"))
minimum = _function(_prefer("<"))
sqrt = _function(lambda builder, a: _llvm(builder, "sqrt", a))
floor = _function(lambda builder, a: _llvm(builder, "floor", a))


@_primitive
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Lanes of `a` where the mask is set, and of `b` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*_operands(context, builder, signature, values))

    return _Floats(mask.width)(mask, a, b), emit


@_primitive
def fill(_: Any, number: Any, width: Any) -> Any:
    """A vector with one number in every lane."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], number, width.literal_value)

    return _Floats(width.literal_value)(number, width), emit


# Across lanes


def _hidden_zeros(builder: Any, kind: _Vector) -> Any:
    """Zeros that LLVM cannot see. Known ones make it choose vexpandps, which is slow on AMD."""
    nothing = builder.asm(ir.FunctionType(_INDEX, [_INDEX]), "", "=r,0", [_INDEX(0)], False)
    empty = ir.Constant(kind.llvm, None)
    first = builder.insert_element(empty, builder.bitcast(nothing, _FLOAT), _INDEX(0))
    return _shuffle(builder, first, empty, [0] * kind.width)


def rearrange(lanes: Iterable[int]) -> Any:
    """Make a function whose lane i is its argument's lane ``lanes[i]``, or zero for -1."""
    order = list(lanes)

    @_primitive
    def rearranged(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            picks = [vector.width if lane < 0 else lane for lane in order]
            return _shuffle(builder, values[0], _hidden_zeros(builder, vector), picks)

        return _Floats(len(order))(vector), emit

    return rearranged


def merge(lanes: Iterable[int]) -> Any:
    """Like `rearrange`, for two vectors: the second one's lanes are numbered after the first's."""
    order = list(lanes)

    @_primitive
    def merged(_: Any, a: Any, b: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return _shuffle(builder, values[0], values[1], order)

        return _Floats(len(order))(a, b), emit

    return merged


def _reduction(combine: Any) -> Any:
    """Combine the halves of a vector until one number is left: the order is always the same."""

    @_primitive
    def reduced(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            value = values[0]
            while half := value.type.count // 2:
                low = _shuffle(builder, value, value, range(half))
                high = _shuffle(builder, value, value, range(half, 2 * half))
                value = combine(builder, low, high)
            return builder.extract_element(value, _INDEX(0))

        return types.float32(vector), emit

    return reduced


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_prefer(">"))
smallest = _reduction(_prefer("<"))
first_lane = _reduction(lambda _, low, __: low)


def _mask_query(answer: Any) -> Any:
    @_primitive
    def query(_: Any, mask: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            bits = builder.bitcast(values[0], ir.IntType(mask.width))
            return answer(builder, builder.zext(bits, _INT), mask.width)

        return types.int64(mask), emit

    return query


def _first(builder: Any, bits: Any, width: int) -> Any:
    return builder.cttz(builder.or_(bits, _INT(1 << (width - 1))), cgutils.true_bit)


def _last(builder: Any, bits: Any, _: int) -> Any:
    return builder.sub(_INT(63), builder.ctlz(builder.or_(bits, _INT(1)), cgutils.true_bit))


as_bits = _mask_query(lambda _, bits, __: bits)  # lane 0 is the lowest bit
# With no lane set, these two still give a lane, so that their result is always a safe index.
first_set = _mask_query(_first)
last_set = _mask_query(_last)


# Memory


@type_callable(operator.add)
@type_callable(operator.sub)
def _moved_pointer_type(_: Any) -> Any:
    def typer(a: Any, b: Any) -> Any:
        return a if isinstance(a, types.CPointer) and isinstance(b, types.Integer) else None

    return typer


def _move_pointer(sign: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = context.cast(builder, values[1], signature.args[1], types.int64)
        return builder.gep(values[0], [builder.mul(offset, _INT(sign))])

    return lower


lower_builtin(operator.add, types.CPointer, types.Integer)(_move_pointer(1))
lower_builtin(operator.sub, types.CPointer, types.Integer)(_move_pointer(-1))


@_primitive
def address(_: Any, array: Any) -> Any:
    """A pointer to the first element of a C-contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


def _stack(element: Any, *, cleared: bool) -> Any:
    @_primitive
    def allocate(_: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, __: Any) -> Any:
            llvm = context.get_data_type(element)
            with builder.goto_entry_block():
                block = builder.alloca(ir.ArrayType(llvm, count.literal_value))
                block.align = 64
            if cleared:
                size = _INT(count.literal_value * context.get_abi_sizeof(llvm))
                cgutils.memset(builder, block, size, 0)
            return builder.bitcast(block, llvm.as_pointer())

        return types.CPointer(element)(count), emit

    return allocate


# Room for `count` elements, which lasts until the calling function returns.
floats = _stack(types.float32, cleared=False)
zeros = _stack(types.float32, cleared=True)
integers = _stack(types.int32, cleared=False)
octets = _stack(types.uint8, cleared=False)
vectors = _stack(_Floats(REGISTER), cleared=False)
zero_vectors = _stack(_Floats(REGISTER), cleared=True)


@_primitive
def as_floats(_: Any, pointer: Any) -> Any:
    """View vectors as numbers: lane k of vector i is element ``i * REGISTER + k``."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.bitcast(values[0], _FLOAT.as_pointer())

    return types.CPointer(types.float32)(pointer), emit


@_primitive
def load(_: Any, pointer: Any, width: Any) -> Any:
    """The `width` numbers (float32 or signed integers) that start at a pointer."""
    result = _Floats(width.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(pointer.dtype), result.width)
        value = builder.load(builder.bitcast(values[0], stored.as_pointer()), align=1)
        return value if pointer.dtype == types.float32 else builder.sitofp(value, result.llvm)

    return result(pointer, width), emit


@_primitive
def store(_: Any, pointer: Any, vector: Any) -> Any:
    """Write a vector's lanes. For integer memory they must be whole and in range."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(pointer.dtype), vector.width)
        value = values[1] if pointer.dtype == types.float32 else builder.fptosi(values[1], stored)
        builder.store(value, builder.bitcast(values[0], stored.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(pointer, vector), emit


@_primitive
def store_octets(_: Any, pointer: Any, eight: Any) -> Any:
    """Write the eight bytes of a 64-bit number, wherever the pointer is."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[1], builder.bitcast(values[0], _INT.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(pointer, types.int64), emit

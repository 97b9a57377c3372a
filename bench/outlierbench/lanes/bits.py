"""Operations on the bits of a pack, and the way out to the C library for rare arguments."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from outlierbench.lanes.pack import LANES, MaskType, PackType, lanes_among, splat

WORD = ir.IntType(64)
_GOLDEN = 0x9E3779B97F4A7C15
_BITS_OF_ONE = 0x3FF << 52
_BITS_OF_TWO_TO_52 = 0x433 << 52


def _as_bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, ir.VectorType(WORD, x.type.count) if isinstance(x.type, ir.VectorType) else WORD)


def _spread(builder: Any, bits: Any, word: Any) -> Any:
    return word if bits.type == WORD else splat(builder, word, bits.type.count)


def _like(bits: Any, value: int) -> Any:
    return WORD(value) if bits.type == WORD else bits.type([value] * bits.type.count)


def _on_bits(number: Any, transform: Callable[..., Any], *counters: Any) -> Any:
    """An intrinsic's signature and code, for a `transform` of the 64-bit words of a pack or a float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _as_bits(builder, args[0])
        steps = [_spread(builder, bits, value) for value in args[1:]]
        return builder.bitcast(transform(builder, bits, *steps), args[0].type)

    return number(number, *[types.int64] * len(counters)), emit


@intrinsic
def to_exponent_field(typing: Any, x: Any) -> Any:
    """The float whose exponent field is the lowest bits of `x`."""
    return _on_bits(x, lambda builder, bits: builder.shl(bits, _like(bits, 52)))


@intrinsic
def from_exponent_field(typing: Any, x: Any) -> Any:
    """2⁵² plus the exponent field of a positive `x`."""
    return _on_bits(x, lambda b, bits: b.or_(b.lshr(bits, _like(bits, 52)), _like(bits, _BITS_OF_TWO_TO_52)))


@intrinsic
def skip(typing: Any, key: Any, count: Any) -> Any:
    """A SplitMix64 state, held in the bits of a float, `count` draws later."""
    return _on_bits(key, lambda b, bits, steps: b.add(bits, b.mul(steps, _like(bits, _GOLDEN))), count)


@intrinsic
def scramble(typing: Any, key: Any) -> Any:
    """SplitMix64's output for a state."""

    def transform(builder: Any, bits: Any) -> Any:
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _like(bits, shift))), _like(bits, factor))
        return builder.xor(bits, builder.lshr(bits, _like(bits, 31)))

    return _on_bits(key, transform)


@intrinsic
def one_to_two(typing: Any, key: Any) -> Any:
    """The number in [1, 2) whose fraction is the top 52 bits of `key`."""
    return _on_bits(key, lambda b, bits: b.or_(b.lshr(bits, _like(bits, 12)), _like(bits, _BITS_OF_ONE)))


@intrinsic
def consecutive_states(typing: Any, key: Any, first: Any) -> Any:
    """A wide pack whose lane i is the SplitMix64 state `key`, a float, `first + i` draws later."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = builder.add(splat(builder, args[1], LANES), ir.VectorType(WORD, LANES)(list(range(LANES))))
        start = splat(builder, builder.bitcast(args[0], WORD), LANES)
        states = builder.add(start, builder.mul(counts, _like(counts, _GOLDEN)))
        return builder.bitcast(states, context.get_value_type(signature.return_type))

    return PackType(LANES)(types.float64, types.int64), emit


@intrinsic
def has_bit(typing: Any, x: Any, position: Any) -> Any:
    """Whether a bit of a pack or a float is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, shift = _as_bits(builder, args[0]), builder.sub(WORD(63), args[1])
        return builder.icmp_signed("<", builder.shl(bits, _spread(builder, bits, shift)), _like(bits, 0))

    return (MaskType(x.lanes) if isinstance(x, PackType) else types.boolean)(x, types.int64), emit


def _each_lane(module: Any, name: str, vector: Any, arity: int) -> Any:
    """An LLVM function that applies the C library's `name` to each lane."""
    type_ = ir.FunctionType(vector, [vector] * arity)
    function = cgutils.get_or_insert_function(module, type_, f"lanes{vector.count}_{name}")
    if function.is_declaration:
        double, builder = ir.DoubleType(), ir.IRBuilder(function.append_basic_block())
        scalar = cgutils.get_or_insert_function(module, ir.FunctionType(double, [double] * arity), name)
        function.linkage = "linkonce_odr"
        for attribute in ("noinline", "optsize", "readnone", "nounwind"):
            function.attributes.add(attribute)
        slots = [cgutils.alloca_once_value(builder, value) for value in function.args]
        with cgutils.for_range(builder, WORD(vector.count)) as loop:
            cells = [builder.gep(builder.bitcast(slot, double.as_pointer()), [loop.index]) for slot in slots]
            builder.store(builder.call(scalar, [builder.load(cell) for cell in cells]), cells[0])
        builder.ret(builder.load(slots[0]))
    return function


@intrinsic(prefer_literal=True)
def c_library(typing: Any, name: Any, arguments: Any) -> Any:
    """The C library's function `name` of a tuple of packs, lane by lane."""
    if not isinstance(name, types.StringLiteral):
        return None
    pack = PackType(lanes_among(arguments) or LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = _each_lane(builder.module, name.literal_value, context.get_value_type(pack), len(arguments))
        return builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return pack(name, types.UniTuple(pack, len(arguments))), emit

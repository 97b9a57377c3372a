"""Adding to a few neighbouring values with one vector instruction, which Numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def add_four(typing: Any, array: Any, start: Any, scale: Any, values: Any) -> Any:
    """`array[start : start + 4] += scale * values`, for a flat contiguous array of float64 and a tuple of four."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flat = context.make_array(signature.args[0])(context, builder, arguments[0])
        start, scale, values = arguments[1:]
        if context.enable_boundscheck:
            for index in (start, builder.add(start, start.type(3))):
                cgutils.do_boundscheck(context, builder, index, flat.nitems)
        vector = ir.VectorType(ir.DoubleType(), 4)
        scales = terms = vector(ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, values)):
            scales = builder.insert_element(scales, scale, cgutils.int32_t(lane))
            terms = builder.insert_element(terms, value, cgutils.int32_t(lane))
        address = builder.bitcast(builder.gep(flat.data, [start]), vector.as_pointer())
        product = builder.fmul(scales, terms, flags=["contract"])
        builder.store(builder.fadd(builder.load(address, align=8), product, flags=["contract"]), address, align=8)

    return types.void(array, types.intp, types.float64, types.UniTuple(types.float64, 4)), generate

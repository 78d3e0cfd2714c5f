"""Teaches numba our pointers, records and primitives."""

import ctypes
import operator
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, get_type_hints

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model, type_callable

from ptx.emulator.native import primitives
from ptx.emulator.native.structs import WORD, Integers, Struct, Words, fields_of, size_of

_I64 = ir.IntType(64)
_SCALARS = {int: (types.int64, "i64"), float: (types.float64, "double"), type(None): (types.void, "void")}


class PointerType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(kind.__name__)


register_model(PointerType)(models.OpaqueModel)


@cache
def numba_type(kind: Any) -> Any:
    return _SCALARS[kind][0] if kind in _SCALARS else PointerType(kind)


def _advance(builder: Any, pointer: Any, nbytes: Any, pointee: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [nbytes]), pointee.as_pointer())


def _tagged(access: Any, name: str) -> Any:
    """Accesses with different names must never overlap. Told so, LLVM can lift fields out of loops."""
    module = access.module
    kind = module.add_metadata([name, module.add_metadata(["warpbook"]), _I64(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, _I64(0)]))
    return access


@infer_getattr
class _Fields(AttributeTemplate):
    key = PointerType

    def generic_resolve(self, owner: PointerType, name: str) -> Any:
        return types.int64 if name == "address" else numba_type(fields_of(owner.kind)[name].kind)


@lower_getattr_generic(PointerType)
def _get_field(context: Any, builder: Any, owner: PointerType, pointer: Any, name: str) -> Any:
    if name == "address":
        return builder.ptrtoint(pointer, _I64)
    field = fields_of(owner.kind)[name]
    if field.is_inline:
        return builder.gep(pointer, [_I64(field.position * WORD)])
    stored = context.get_value_type(numba_type(field.kind))
    place = _advance(builder, pointer, _I64(field.position * WORD), stored)
    return _tagged(builder.load(place), f"{owner}.{name}")


@lower_setattr_generic(PointerType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    field = fields_of(owner.kind)[name]
    value = context.cast(builder, arguments[1], given, numba_type(field.kind))
    place = _advance(builder, arguments[0], _I64(field.position * WORD), value.type)
    _tagged(builder.store(value, place), f"{owner}.{name}")


@type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        if isinstance(array, PointerType):
            return (array if issubclass(array.kind, Struct) else types.int64)(array, types.int64)
        return None

    return typer


@type_callable(operator.setitem)
def _type_item_assignment(context: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        is_array = isinstance(array, PointerType) and issubclass(array.kind, Integers)
        return types.void(array, types.int64, types.int64) if is_array else None

    return typer


def _item_pointer(builder: Any, kind: Any, pointer: Any, index: Any) -> Any:
    item = ir.IntType(8 * ctypes.sizeof(kind.item))
    return builder.gep(builder.bitcast(pointer, item.as_pointer()), [index], inbounds=True), item


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, (pointer, index) = signature.args[0].kind, arguments
    if issubclass(kind, Struct):
        return builder.gep(pointer, [builder.mul(index, _I64(size_of(kind)))])
    place, _ = _item_pointer(builder, kind, pointer, index)
    return builder.zext(_tagged(builder.load(place, align=1), "item"), _I64)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Integer)
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    place, item = _item_pointer(builder, signature.args[0].kind, *arguments[:2])
    _tagged(builder.store(builder.trunc(arguments[2], item), place, align=1), "item")


def declare_pointer(kind: type) -> None:
    type_callable(kind)(lambda context: lambda address: numba_type(kind)(types.int64))
    lower_builtin(kind, types.Integer)(
        lambda context, builder, signature, arguments: builder.inttoptr(arguments[0], cgutils.voidptr_t)
    )


type_callable(primitives.lane_words)(lambda context: lambda: numba_type(Words)())


@lower_builtin(primitives.lane_words)
def _allocate_on_stack(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    with builder.goto_entry_block():
        words = builder.alloca(_I64, 32)
    words.align = 32
    return builder.bitcast(words, cgutils.voidptr_t)


def declare_primitive(function: Callable[..., Any]) -> None:
    *parameters, result = get_type_hints(function).values()
    name = f"primitive.{function.__name__}"
    llvm.add_symbol(name, 1)  # numba links what it compiles, though we never run its copy

    @wraps(function)
    def typer(*given: Any) -> Any:
        wanted = [numba_type(p) if p in _SCALARS else g for p, g in zip(parameters, given, strict=True)]
        return numba_type(result)(*wanted)

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        returned = ir.VoidType() if result is type(None) else context.get_value_type(signature.return_type)
        shape = ir.FunctionType(returned, [argument.type for argument in arguments])
        value = builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
        return context.get_dummy_value() if result is type(None) else value

    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(call)


def primitive_definitions() -> str:
    definitions = [primitives.DECLARATIONS]
    for function, body in primitives.BODIES.items():
        spelled = {name: _SCALARS.get(kind, (0, "ptr"))[1] for name, kind in get_type_hints(function).items()}
        result = spelled.pop("return")
        parameters = ", ".join(f"{kind} %{name}" for name, kind in spelled.items())
        end = "ret void" if result == "void" else f"ret {result} %result"
        definitions.append(
            f"define {result} @primitive.{function.__name__}({parameters}) {{\n{body}\n{end}\n}}"
        )
    return "\n".join(definitions)

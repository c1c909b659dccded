"""Protobuf messages, by the descriptors in the file itself."""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from .decoders import MOST_DEPTH, Decoder

# By FieldDescriptor.cpp_type. An enum is its number.
_DTYPES = {1: "i4", 2: "i8", 3: "u4", 4: "u8", 5: "f8", 6: "f4", 7: "?", 8: "i4"}


def protobuf_decoder(name: str, definition: bytes) -> Decoder:
    try:
        pool = descriptor_pool.DescriptorPool()
        files = {f.name: f for f in descriptor_pb2.FileDescriptorSet.FromString(definition).file}
        while files:  # Writers list a file and its imports in any order.
            ready = [n for n, file in files.items() if not files.keys() & {*file.dependency}]
            for file_name in ready or [*files]:
                pool.Add(files.pop(file_name))
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    except (DecodeError, KeyError, TypeError) as error:
        raise ValueError(str(error)[:200]) from None

    def decode(data: memoryview) -> Any:
        try:
            return _plain(kind.FromString(bytes(data)), ())
        except DecodeError as error:
            raise ValueError(str(error)) from None

    return decode


def _plain(message: Any, above: tuple[Any, ...]) -> dict[str, Any]:
    if len(above := (*above, message.DESCRIPTOR)) > MOST_DEPTH:
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
    found: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value, inner = getattr(message, field.name), field.message_type
        if inner and inner.GetOptions().map_entry:
            items = inner.fields_by_name["value"]
            found[field.name] = {str(k): _single(items, value[k], above) for k in sorted(value)}
        elif field.is_repeated and field.cpp_type in _DTYPES:
            found[field.name] = np.array(value, _DTYPES[field.cpp_type])
        elif field.is_repeated:
            found[field.name] = [_single(field, item, above) for item in value]
        elif (field.containing_oneof or inner in above) and not message.HasField(field.name):
            found[field.name] = None
        else:
            found[field.name] = _single(field, value, above)
    return found


def _single(field: Any, value: Any, above: tuple[Any, ...]) -> Any:
    if field.message_type:
        return _plain(value, above)
    if field.cpp_type in _DTYPES:
        return np.dtype(_DTYPES[field.cpp_type]).type(value)
    return value if isinstance(value, str) else np.frombuffer(value, np.uint8)

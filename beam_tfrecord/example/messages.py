"""Example messages: TensorFlow's own if it is imported, or else equal ones from a private pool.

In protobuf's default pool, our descriptors would clash with TensorFlow's in either import order.
"""

import copyreg
import sys
import threading
from functools import cache
from typing import Any

from beam_tfrecord.example.errors import ExampleError, describe

_TENSORFLOW_MODULE = "tensorflow.core.example.example_pb2"
_LOCK = threading.Lock()


def to_bytes(record: Any) -> bytes:
    """Of a message or of anything bytes-like."""
    if hasattr(record, "SerializeToString"):
        return bytes(record.SerializeToString())
    try:
        return memoryview(record).tobytes()
    except TypeError:
        raise ExampleError(f"expected a serialized record, found {describe(record)}") from None


def to_message(name: str, record: bytes) -> Any:
    """`name` is "Example" or "SequenceExample"."""
    message_class = getattr(sys.modules.get(_TENSORFLOW_MODULE), name, None) or own_class(name)
    return message_class.FromString(record)


def own_class(name: str) -> Any:
    with _LOCK:  # Messages of two pools would never compare equal.
        return _own_classes()[name]


def _reduce(message: Any) -> tuple[Any, ...]:
    return to_message, (message.DESCRIPTOR.name, message.SerializeToString(deterministic=True))


@cache
def _own_classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="example.proto", package="tensorflow", syntax="proto3"
    )

    def add(message: Any, name: str, kind: Any, repeated: bool = False, **more: Any) -> None:
        more |= (
            {"type_name": kind, "type": types.TYPE_MESSAGE}
            if isinstance(kind, str)
            else {"type": kind}
        )
        label = types.LABEL_REPEATED if repeated else types.LABEL_OPTIONAL
        message.field.add(name=name, number=len(message.field) + 1, label=label, **more)

    def add_map(owner: str, name: str, value: str) -> None:
        message = file.message_type.add(name=owner)
        entry = message.nested_type.add(name=f"{value}Entry")
        entry.options.map_entry = True
        add(entry, "key", types.TYPE_STRING)
        add(entry, "value", f".tensorflow.{value}")
        add(message, name, f".tensorflow.{owner}.{entry.name}", repeated=True)

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    for kind in ("Bytes", "Float", "Int64"):
        values = file.message_type.add(name=f"{kind}List")
        add(values, "value", getattr(types, f"TYPE_{kind.upper()}"), repeated=True)
        add(feature, f"{kind.lower()}_list", f".tensorflow.{kind}List", oneof_index=0)
    add(file.message_type.add(name="FeatureList"), "feature", ".tensorflow.Feature", repeated=True)
    add_map("Features", "feature", "Feature")
    add_map("FeatureLists", "feature_list", "FeatureList")
    add(file.message_type.add(name="Example"), "features", ".tensorflow.Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, "context", ".tensorflow.Features")
    add(sequence, "feature_lists", ".tensorflow.FeatureLists")

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    classes = {}
    for name in ("Example", "SequenceExample"):
        classes[name] = message_factory.GetMessageClass(
            pool.FindMessageTypeByName(f"tensorflow.{name}")
        )
        copyreg.pickle(classes[name], _reduce)
    return classes

"""Feature specs to and from a TensorFlow Metadata `Schema`."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from beam_tfrecord.example.columns import Column, stored_names
from beam_tfrecord.example.dtypes import BYTES, FLOAT, INT64, INT64_RANGE
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    Spec,
    VarLenFeature,
)
from beam_tfrecord.example.values import to_wire

SEQUENCE = "##SEQUENCE##"  # The struct under which TFX keeps the feature lists.
_DTYPES = {schema_pb2.INT: int, schema_pb2.FLOAT: float, schema_pb2.BYTES: bytes}
_TYPES = {INT64: schema_pb2.INT, FLOAT: schema_pb2.FLOAT, BYTES: schema_pb2.BYTES}
_DEFAULT_FIELDS = {INT64: "int_value", FLOAT: "float_value", BYTES: "bytes_value"}
_UNUSED_STAGES = {"PLANNED", "ALPHA", "DEPRECATED", "DEBUG_ONLY", "DISABLED", "VALIDATION_DERIVED"}


def parse_text(text: bytes, path: str) -> Any:
    try:
        return text_format.Parse(text.decode(), schema_pb2.Schema())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not a schema in TFMD's text form: {error}") from None


def specs_from_tfmd(schema: Any) -> tuple[dict[str, Spec], dict[str, Spec] | None]:
    """The specs of the features, and of the feature lists if these are SequenceExamples."""
    features = {feature.name: feature for feature in schema.feature}
    if len(features) < len(schema.feature):
        ((name, _),) = Counter(feature.name for feature in schema.feature).most_common(1)
        raise ValueError(f"the schema has feature {name!r} more than once")
    struct = features.pop(SEQUENCE, None)
    lists = {} if struct is None else {item.name: item for item in struct.struct_domain.feature}
    specs: dict[str, Spec] = {}
    list_specs: dict[str, Spec] = {}

    group = schema.tensor_representation_group.get("")
    for name, tensor in sorted(group.tensor_representation.items()) if group else ():
        is_list = tensor.ragged_tensor.feature_path.step[:1] == [SEQUENCE]
        name, spec = _from_representation(name, tensor, lists if is_list else features)
        _add(list_specs if is_list else specs, name, spec)
    if struct is not None and group:  # As in TFX, only the representations count then.
        return specs, list_specs

    for sparse in filter(_in_use, schema.sparse_feature):
        if sparse.name not in specs:
            specs[sparse.name] = _from_sparse_feature(sparse, features)
    used = {key for name, spec in specs.items() for key in stored_names(name, spec)}
    for name, feature in features.items():
        if name not in used and _in_use(feature):
            _add(specs, name, _from_feature(feature, schema.represent_variable_length_as_ragged))
    order = {name: position for position, name in enumerate(features)}
    specs = dict(sorted(specs.items(), key=lambda item: order[stored_names(*item)[0]]))
    for name, feature in lists.items():
        if _in_use(feature):
            list_specs[name] = VarLenFeature(_dtype(feature))
    return specs, None if struct is None else list_specs


def _add(specs: dict[str, Spec], name: str, spec: Spec) -> None:
    if specs.setdefault(name, spec) != spec:
        raise ValueError(f"feature {name!r} is described in two ways that clash")


def _in_use(feature: Any) -> bool:
    stage = schema_pb2.LifecycleStage.Name(feature.lifecycle_stage)
    return not feature.deprecated and stage not in _UNUSED_STAGES


def _dtype(feature: Any) -> type:
    if feature.type not in _DTYPES:
        name = schema_pb2.FeatureType.Name(feature.type)
        raise ValueError(f"feature {feature.name!r}: the type {name} is not supported")
    return _DTYPES[feature.type]


def _find(features: Mapping[str, Any], name: str, user: str) -> Any:
    if name not in features:
        raise ValueError(f"{user!r} refers to feature {name!r}, which did not exist in the schema")
    return features[name]


def _sizes(shape: Any) -> list[int]:
    return [dim.size for dim in shape.dim]


def _from_feature(feature: Any, ragged: bool) -> Spec:
    if not feature.HasField("shape"):
        return RaggedFeature(_dtype(feature)) if ragged else VarLenFeature(_dtype(feature))
    if feature.presence.min_fraction != 1:
        raise ValueError(
            f"feature {feature.name!r} has a shape, so presence.min_fraction must be 1, "
            f"not {feature.presence.min_fraction}"
        )
    return FixedLenFeature(_sizes(feature.shape), _dtype(feature))


def _from_sparse_feature(sparse: Any, features: Mapping[str, Any]) -> Spec:
    keys = [index.name for index in sparse.index_feature]
    sizes = []
    for key in keys:
        domain = _find(features, key, sparse.name).int_domain
        if domain.min != 0:
            raise ValueError(f"the indices in feature {key!r} must start at 0, not {domain.min}")
        sizes.append(domain.max + 1 if domain.HasField("max") else -1)
    values = _find(features, sparse.value_feature.name, sparse.name)
    return SparseFeature(keys, values.name, _dtype(values), sizes, sparse.is_sorted)


def _from_representation(name: str, tensor: Any, features: Mapping[str, Any]) -> tuple[str, Spec]:
    def dtype(key: str) -> type:
        return _dtype(_find(features, key, name))

    match tensor.WhichOneof("kind"):
        case "dense_tensor":
            dense = tensor.dense_tensor
            which = dense.default_value.WhichOneof("kind")
            default = getattr(dense.default_value, which) if which else None
            key = dense.column_name
            return key, FixedLenFeature(_sizes(dense.shape), dtype(key), default)
        case "varlen_sparse_tensor":
            key = tensor.varlen_sparse_tensor.column_name
            return key, VarLenFeature(dtype(key))
        case "sparse_tensor":
            sparse = tensor.sparse_tensor
            keys, key = sparse.index_column_names, sparse.value_column_name
            for index_key in keys:
                _find(features, index_key, name)
            sizes = _sizes(sparse.dense_shape) or [-1] * len(keys)
            return name, SparseFeature(keys, key, dtype(key), sizes, sparse.already_sorted)
        case "ragged_tensor" if tensor.ragged_tensor.feature_path.step:
            ragged = tensor.ragged_tensor
            key = ragged.feature_path.step[-1]
            partitions = [
                RaggedFeature.RowLengths(_find(features, partition.row_length, name).name)
                if partition.HasField("row_length")
                else RaggedFeature.UniformRowLength(partition.uniform_row_length)
                for partition in ragged.partition
            ]
            return name, RaggedFeature(dtype(key), key, partitions)
    raise ValueError(f"the tensor representation {name!r} names no feature")


def specs_to_tfmd(
    specs: Mapping[str, Spec], columns: Mapping[str, Column], feature_lists: Collection[str] | None
) -> Any:
    schema = schema_pb2.Schema()
    lists = schema_pb2.Feature(name=SEQUENCE, type=schema_pb2.STRUCT)
    for column in columns.values():
        _describe(column, (lists.struct_domain if column.steps else schema).feature.add())
    if feature_lists is not None:
        schema.feature.append(lists)
    for name, spec in specs.items():
        tensor = _representation(name, spec, columns, name in (feature_lists or ()))
        inferred = tensor.HasField("varlen_sparse_tensor") or (
            tensor.HasField("dense_tensor") and not tensor.dense_tensor.HasField("default_value")
        )
        if feature_lists is not None or not inferred:
            schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(tensor)
    return schema


def _stored_shape(column: Column) -> tuple[int, ...] | None:
    return () if column.raw else None if column.variable else column.shape


def _set_shape(message: Any, sizes: Collection[int]) -> None:
    message.SetInParent()
    for size in sizes:
        message.dim.add(size=size)


def _describe(column: Column, feature: Any) -> None:
    feature.name, feature.type = column.name, _TYPES[column.kind]
    shape = _stored_shape(column)
    if shape is not None and not (column.optional or column.steps) and column.default is None:
        feature.presence.min_fraction = 1
        _set_shape(feature.shape, shape)
    elif shape is not None:
        feature.value_count.min = feature.value_count.max = 1 if column.raw else column.size
    if column.limits != INT64_RANGE:
        feature.int_domain.min, feature.int_domain.max = column.limits


def _representation(name: str, spec: Spec, columns: Mapping[str, Column], steps: bool) -> Any:
    tensor = schema_pb2.TensorRepresentation()
    if isinstance(spec, SparseFeature):
        sparse = tensor.sparse_tensor
        sparse.index_column_names.extend(spec.index_key)
        sparse.value_column_name, sparse.already_sorted = spec.value_key, spec.already_sorted
        _set_shape(sparse.dense_shape, spec.size)
    elif isinstance(spec, RaggedFeature):
        tensor.ragged_tensor.feature_path.step.extend([SEQUENCE] * steps + [spec.value_key or name])
        for partition in spec.partitions:
            if isinstance(partition, RaggedFeature.RowLengths):
                tensor.ragged_tensor.partition.add(row_length=partition.key)
            else:
                tensor.ragged_tensor.partition.add(uniform_row_length=partition.length)
    elif steps:
        tensor.ragged_tensor.feature_path.step.extend([SEQUENCE, name])
    elif isinstance(spec, FixedLenSequenceFeature) and spec.shape:
        ragged = RaggedFeature(spec.dtype, name, map(RaggedFeature.UniformRowLength, spec.shape))
        return _representation(name, ragged, columns, steps)
    else:
        column = columns[name]
        # TFMD holds one default for a whole shape. With any other, the feature is just optional.
        defaults = set() if column.default is None else set(to_wire(column, column.default))
        shape = _stored_shape(column)
        if shape is not None and (len(defaults) == 1 or not (defaults or column.optional)):
            tensor.dense_tensor.column_name = name
            _set_shape(tensor.dense_tensor.shape, shape)
            for default in defaults:
                setattr(tensor.dense_tensor.default_value, _DEFAULT_FIELDS[column.kind], default)
        else:
            tensor.varlen_sparse_tensor.column_name = name
    return tensor

"""TFRecord and SequenceFile I/O for Apache Beam, with no TensorFlow and no JVM.

Names load on first use, so that local files and the coders do not pay for importing Beam.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from beam_tfrecord.build_check import check_kernels

check_kernels()

if TYPE_CHECKING:
    from beam_tfrecord.batching.functions import batch as batch
    from beam_tfrecord.batching.functions import bucket_by_length as bucket_by_length
    from beam_tfrecord.batching.functions import padded_batch as padded_batch
    from beam_tfrecord.batching.functions import unbatch as unbatch
    from beam_tfrecord.batching.sparse import SparseValue as SparseValue
    from beam_tfrecord.core.blocks import Block as Block
    from beam_tfrecord.core.errors import CorruptFileError as CorruptFileError
    from beam_tfrecord.core.errors import Damage as Damage
    from beam_tfrecord.core.patterns import match_files as match_files
    from beam_tfrecord.example.coder import ExampleProtoCoder as ExampleProtoCoder
    from beam_tfrecord.example.coder import SequenceExampleProtoCoder as SequenceExampleProtoCoder
    from beam_tfrecord.example.errors import ExampleError as ExampleError
    from beam_tfrecord.example.features import is_example as is_example
    from beam_tfrecord.example.features import parse_features as parse_features
    from beam_tfrecord.example.schema import Schema as Schema
    from beam_tfrecord.example.schema import as_schema as as_schema
    from beam_tfrecord.example.specs import FixedLenFeature as FixedLenFeature
    from beam_tfrecord.example.specs import FixedLenSequenceFeature as FixedLenSequenceFeature
    from beam_tfrecord.example.specs import RaggedFeature as RaggedFeature
    from beam_tfrecord.example.specs import SparseFeature as SparseFeature
    from beam_tfrecord.example.specs import VarLenFeature as VarLenFeature
    from beam_tfrecord.reading.batches import read_batches as read_batches
    from beam_tfrecord.reading.blocks import read_blocks as read_blocks
    from beam_tfrecord.reading.blocks import tf_record_iterator as tf_record_iterator
    from beam_tfrecord.reading.inference import infer_schema as infer_schema
    from beam_tfrecord.reading.inference import survey_blocks as survey_blocks
    from beam_tfrecord.sequencefile.cells import Cell as Cell
    from beam_tfrecord.sequencefile.cells import DeleteMarker as DeleteMarker
    from beam_tfrecord.sequencefile.reader import Position as Position
    from beam_tfrecord.sequencefile.reader import SequenceFileReader as SequenceFileReader
    from beam_tfrecord.sequencefile.writables import ArrayOf as ArrayOf
    from beam_tfrecord.sequencefile.writables import CustomClass as CustomClass
    from beam_tfrecord.sequencefile.writables import DataInput as DataInput
    from beam_tfrecord.sequencefile.writer import SequenceFileWriter as SequenceFileWriter
    from beam_tfrecord.tabular.files import TabularFiles as TabularFiles
    from beam_tfrecord.tabular.formats import detect_format as detect_format
    from beam_tfrecord.tabular.records import RecordView as RecordView
    from beam_tfrecord.tabular.types import with_types as with_types
    from beam_tfrecord.tfrecord.options import TFRecordCompressionType as TFRecordCompressionType
    from beam_tfrecord.tfrecord.options import TFRecordOptions as TFRecordOptions
    from beam_tfrecord.tfrecord.writer import TFRecordWriter as TFRecordWriter
    from beam_tfrecord.transforms.batching import Batch as Batch
    from beam_tfrecord.transforms.batching import BucketByLength as BucketByLength
    from beam_tfrecord.transforms.batching import PaddedBatch as PaddedBatch
    from beam_tfrecord.transforms.batching import Unbatch as Unbatch
    from beam_tfrecord.transforms.records import ExportExamples as ExportExamples
    from beam_tfrecord.transforms.records import ReadRecords as ReadRecords
    from beam_tfrecord.transforms.records import ReadTabular as ReadTabular
    from beam_tfrecord.transforms.records import WriteRecords as WriteRecords
    from beam_tfrecord.transforms.sequencefile import (
        ReadAllFromSequenceFile as ReadAllFromSequenceFile,
    )
    from beam_tfrecord.transforms.sequencefile import ReadFromSequenceFile as ReadFromSequenceFile
    from beam_tfrecord.transforms.sequencefile import (
        ReadFromSequenceFileBatched as ReadFromSequenceFileBatched,
    )
    from beam_tfrecord.transforms.sequencefile import WriteToSequenceFile as WriteToSequenceFile
    from beam_tfrecord.transforms.tfrecord import ReadAllFromTFRecord as ReadAllFromTFRecord
    from beam_tfrecord.transforms.tfrecord import (
        ReadAllFromTFRecordBatched as ReadAllFromTFRecordBatched,
    )
    from beam_tfrecord.transforms.tfrecord import ReadFromTFRecord as ReadFromTFRecord
    from beam_tfrecord.transforms.tfrecord import ReadFromTFRecordBatched as ReadFromTFRecordBatched
    from beam_tfrecord.transforms.tfrecord import WriteToTFRecord as WriteToTFRecord
    from beam_tfrecord.transforms.tfrecord import WriteToTFRecordBatched as WriteToTFRecordBatched

_EXPORTS = {
    "batching.functions": ["batch", "bucket_by_length", "padded_batch", "unbatch"],
    "batching.sparse": ["SparseValue"],
    "core.blocks": ["Block"],
    "core.errors": ["CorruptFileError", "Damage"],
    "core.patterns": ["match_files"],
    "example.coder": ["ExampleProtoCoder", "SequenceExampleProtoCoder"],
    "example.errors": ["ExampleError"],
    "example.features": ["is_example", "parse_features"],
    "example.schema": ["Schema", "as_schema"],
    "example.specs": [
        "FixedLenFeature",
        "FixedLenSequenceFeature",
        "RaggedFeature",
        "SparseFeature",
        "VarLenFeature",
    ],
    "reading.batches": ["read_batches"],
    "reading.blocks": ["read_blocks", "tf_record_iterator"],
    "reading.inference": ["infer_schema", "survey_blocks"],
    "sequencefile.cells": ["Cell", "DeleteMarker"],
    "sequencefile.reader": ["Position", "SequenceFileReader"],
    "sequencefile.writables": ["ArrayOf", "CustomClass", "DataInput"],
    "sequencefile.writer": ["SequenceFileWriter"],
    "tabular.files": ["TabularFiles"],
    "tabular.formats": ["detect_format"],
    "tabular.records": ["RecordView"],
    "tabular.types": ["with_types"],
    "tfrecord.options": ["TFRecordCompressionType", "TFRecordOptions"],
    "tfrecord.writer": ["TFRecordWriter"],
    "transforms.batching": ["Batch", "BucketByLength", "PaddedBatch", "Unbatch"],
    "transforms.records": ["ExportExamples", "ReadRecords", "ReadTabular", "WriteRecords"],
    "transforms.sequencefile": [
        "ReadAllFromSequenceFile",
        "ReadFromSequenceFile",
        "ReadFromSequenceFileBatched",
        "WriteToSequenceFile",
    ],
    "transforms.tfrecord": [
        "ReadAllFromTFRecord",
        "ReadAllFromTFRecordBatched",
        "ReadFromTFRecord",
        "ReadFromTFRecordBatched",
        "WriteToTFRecord",
        "WriteToTFRecordBatched",
    ],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

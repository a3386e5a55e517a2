from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import beam_tfrecord as bt


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_records(name, records):
    with bt.TFRecordWriter(name) as writer:
        for record in records:
            writer.write(record)
    return name


def write_pairs(name, classes, pairs, **keywords):
    with bt.SequenceFileWriter(name, *classes, **keywords) as writer:
        for pair in pairs:
            writer.write(*pair)
    return name


def parquet(name, columns, **keywords):
    pq.write_table(pa.table(columns), write(name, b""), **keywords)
    return name


def numbered(count):
    coder = bt.ExampleProtoCoder({"n": bt.FixedLenFeature([], int)})
    return [coder.encode({"n": n}) for n in range(count)]


def features(pattern):
    return list(map(bt.parse_features, bt.tf_record_iterator(pattern)))


def rows(pattern, damage=None, **keywords):
    """What `convert` would write, without the cost of a pipeline. One value stands for its list."""
    files = bt.TabularFiles(pattern, dead_letters=damage is not None, **keywords)
    return [
        {
            name: values[0] if values and len(values) == 1 else values
            for name, values in bt.parse_features(record).items()
        }
        for file in files.files
        for piece in files.pieces(file)
        for records in files.examples(piece, None if damage is None else damage.append)
        for record in records
    ]


def column(name, *arguments, **keywords):
    return [row[name] for row in rows(*arguments, **keywords)]

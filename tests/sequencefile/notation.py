"""The JSON in which Hadoop's view of a record is written down."""

import json
import math

from beam_tfrecord.sequencefile.writables import ArrayOf

# The classes that the program behind the reference files defines.
WRITABLES = {
    "SeqTool$Point": lambda data: data.read(),
    "SeqTool$TextArray": ArrayOf("Text"),
    "SeqTool$IntArray": ArrayOf("IntWritable"),
}


def noted(value):
    """Text that is equal for equal values, tells 1 from 1.0 and True, and ignores a map's order."""
    return json.dumps(_plain(value))


def parsed(line):
    return json.loads(line, object_hook=_value)


def _value(note):
    if "hex" in note:
        return bytes.fromhex(note["hex"])
    return float(note["float"]) if "float" in note else dict(note["map"])


def _plain(value):
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    if isinstance(value, dict):
        return {"map": sorted(map(noted, value.items()))}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return "nan" if isinstance(value, float) and math.isnan(value) else value

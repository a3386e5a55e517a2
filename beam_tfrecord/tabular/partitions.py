"""The columns that Spark and Hive keep in folder names, such as `year=2024`."""

import os
import re
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa

from beam_tfrecord.core.patterns import WILDCARD, FileInfo


def partition_columns(patterns: list[str], files: list[FileInfo]) -> dict[str, pa.Array]:
    """Those below the folder that all patterns share, each with a value for each file."""
    roots = [
        os.path.dirname(WILDCARD.split(pattern)[0]) if WILDCARD.search(pattern) else pattern
        for pattern in patterns
    ]
    levels = zip(*(root.rstrip("/").split("/") if root else [] for root in roots), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    found = [
        {
            unquote(match[1]): unquote(match[2])
            for folder in file.path.split("/")[shared:-1]
            if (match := re.fullmatch(r"([^=]+)=(.*)", folder))
        }
        for file in files
    ]
    columns = {}
    for name in dict.fromkeys(name for one in found for name in one):
        texts = [one.get(name) for one in found]
        texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
        column = pa.array(texts, pa.large_string())
        whole = all(text is None or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
        columns[name] = column.cast(pa.int64()) if whole else column
    return columns

"""`schema`: the features of the Examples in some files."""

import argparse
from typing import Any

from beam_tfrecord import survey_blocks
from beam_tfrecord.cli.inputs import record_blocks
from beam_tfrecord.cli.terminal import counted, print_table


def schema(arguments: argparse.Namespace) -> int:
    survey = survey_blocks(record_blocks(arguments), arguments.sample)
    complete = arguments.sample is None or survey.records < arguments.sample
    if arguments.pbtxt:
        from google.protobuf import text_format

        tfmd = survey.schema(complete=complete).to_tfmd()
        print(text_format.MessageToString(tfmd, as_utf8=False), end="")
        return 0
    rows = [
        [feature.name, feature.kind or "none", _shape(feature), _presence(feature.presence)]
        for feature in survey.statistics(complete=complete)
    ]
    print_table([["feature", "kind", "shape", "presence"], *rows])
    print(f"\n{counted(survey.records, 'record')}{'' if complete else ' sampled'}")
    return 0


def _shape(feature: Any) -> str:
    if feature.shape is None:
        shape = f"[{feature.fewest}..{feature.most}]"
    else:
        shape = str(list(feature.shape)) if feature.shape else "scalar"
    return f"steps of {shape}" if feature.is_feature_list else shape


def _presence(share: float) -> str:
    """Rounding never claims all or none."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"

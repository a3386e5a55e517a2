"""Packs FOLDER/<class>/<image> into TFRecord shards. Labels number the classes by name."""

import argparse
import glob
from collections.abc import Sequence
from pathlib import PurePath

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ExampleProtoCoder, FixedLenFeature, WriteToTFRecord, match_files

SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff")
FEATURES = {
    "image/encoded": FixedLenFeature([], bytes),
    "image/filename": FixedLenFeature([], str),
    "image/class/text": FixedLenFeature([], str),
    "image/class/label": FixedLenFeature([], int),
}


def load(path: str, labels: dict[str, int]) -> dict[str, object]:
    name = PurePath(path)
    with FileSystems.open(path) as file:
        return {
            "image/encoded": file.read(),
            "image/filename": name.name,
            "image/class/text": name.parent.name,
            "image/class/label": labels[name.parent.name],
        }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("output", help="the shards' prefix")
    arguments, flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        # Cameras write names such as _DSC0001.JPG, which a pattern skips unless it asks for them.
        patterns = [arguments.folder, f"{glob.escape(arguments.folder)}/**/_*"]
        files = match_files(patterns, allow_empty=True)
        paths = [file.path for file in files if file.path.lower().endswith(SUFFIXES)]
        print(f"{len(paths)} images, and {len(files) - len(paths)} other files that are left out")
        if not paths:
            parser.error(f"{arguments.folder} holds no images")
        classes = sorted({PurePath(path).parent.name for path in paths})
        (
            pipeline
            | beam.Create(paths)
            | beam.Map(load, {name: label for label, name in enumerate(classes)})
            # Images are compressed already, and they arrive class by class.
            | WriteToTFRecord(
                arguments.output, ExampleProtoCoder(FEATURES), ".tfrecord", shuffle=True
            )
        )


if __name__ == "__main__":
    main()

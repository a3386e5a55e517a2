# The Beam YAML transforms of beam_tfrecord. Copy this under `providers:`, or `include` the file.
- type: python
  config: {}
  transforms:
    ReadExamples: beam_tfrecord.transforms.yaml.read_examples
    WriteExamples: beam_tfrecord.transforms.yaml.write_examples
    ReadSequenceFile: beam_tfrecord.transforms.yaml.read_sequence_file
    WriteSequenceFile: beam_tfrecord.transforms.yaml.write_sequence_file

# Turns SequenceFile pairs into Examples, and lists damaged ranges in place of failing on them.
#
#   python -m apache_beam.yaml.main --runner=FnApiRunner \
#     --yaml_pipeline_file=pipelines/sequencefile_to_tfrecord.yaml \
#     --jinja_variables='{"input": "demo/input/*.seq", "output": "demo/yaml"}'
pipeline:
  transforms:
    - type: ReadSequenceFile
      name: Pairs
      config:
        path: {{ input | tojson }}
        error_handling: {output: damage}
    - type: WriteExamples
      input: Pairs
      config:
        path: {{ (output ~ "/part") | tojson }}
    - type: LogForTesting
      input: Pairs.damage
      config: {level: ERROR}

providers:
  - type: python
    config: {}
    transforms:
      ReadSequenceFile: beam_tfrecord.transforms.yaml.read_sequence_file
      WriteExamples: beam_tfrecord.transforms.yaml.write_examples

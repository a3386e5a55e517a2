"""The `beam-tfrecord` command. It uses the public names of the package only."""

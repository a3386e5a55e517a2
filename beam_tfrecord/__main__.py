"""`python -m beam_tfrecord` is the `beam-tfrecord` command."""

import sys

from beam_tfrecord.cli.main import main

sys.exit(main())

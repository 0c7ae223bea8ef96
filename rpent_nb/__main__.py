"""`python -m rpent_nb` is `rpent`."""

import sys

from rpent_nb.cli import main

sys.exit(main())

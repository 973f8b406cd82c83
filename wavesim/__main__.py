"""`python -m wavesim` is the `wavesim` command."""

import sys

from wavesim.cli import main

if __name__ == "__main__":
    sys.exit(main())

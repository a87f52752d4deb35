"""Makes `python -m edgert` the `edgert` command."""

import sys

from edgert.cli import main

if __name__ == "__main__":
    sys.exit(main())

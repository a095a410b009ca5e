"""`raygleason embed` as a Ray job: `ray job submit ... -- python jobs/embed.py ARGUMENTS`."""

import sys

from raygleason.cli import main

if __name__ == "__main__":
    main(["embed", *sys.argv[1:]])

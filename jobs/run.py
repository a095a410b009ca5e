"""`raygleason run` as a Ray job: `ray job submit ... -- python jobs/run.py ARGUMENTS`."""

import sys

from raygleason.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])

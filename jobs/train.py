"""`raygleason train` as a Ray job: `ray job submit ... -- python jobs/train.py ARGUMENTS`."""

import sys

from raygleason.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

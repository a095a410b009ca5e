"""`raygleason predict` as a Ray job: `ray job submit ... -- python jobs/predict.py ARGUMENTS`."""

import sys

from raygleason.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])

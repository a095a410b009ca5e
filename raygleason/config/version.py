"""The package's version, kept here so that a job's uninstalled copy knows it too."""

VERSION = "0.3.0"

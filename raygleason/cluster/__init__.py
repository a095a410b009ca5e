"""Where work runs: starting Ray, sizing its pools, retrying, and child processes. No other package imports Ray."""

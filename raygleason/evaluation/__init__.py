"""From grades to metrics and baselines."""

"""Simpler models: the baselines of every run, and the saved model under `model.kind=pooled` or `attention`."""

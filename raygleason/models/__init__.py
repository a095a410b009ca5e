"""From graphs to calibrated grades."""

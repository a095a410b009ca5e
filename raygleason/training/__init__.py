"""What fine-tuning and the graph models share: checkpoints, precision and seeds."""

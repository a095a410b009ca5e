"""A run: its folder, its slides and its folds."""

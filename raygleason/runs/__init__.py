"""A run: its folder, its manifest of slides, its splits and its results."""

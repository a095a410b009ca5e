"""Embeddings on disk, ours and other tools'."""

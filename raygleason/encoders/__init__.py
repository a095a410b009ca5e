"""From patches to embeddings."""

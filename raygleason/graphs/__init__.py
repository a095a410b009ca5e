"""From a slide's embeddings to its graph."""

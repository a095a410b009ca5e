"""`model.kind=graph`, the paper's: a graph of similar patches, GCN + DiffPool, and one score for the slide."""

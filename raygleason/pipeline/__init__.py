"""The steps, one to a file. Read them in this order:

    embed.py            slides -> mask -> tile, score, select -> normalise -> encode -> Parquet     (Ray Data)
    finetune.py         before that, if the config asks: pure slides' patches -> a tuned encoder    (Ray Train)
    cross_validate.py   Parquet -> folds in parallel (PCA, graph, GCN + DiffPool) -> model, report  (Ray Train)
    predict.py          Parquet and a saved model -> grades

`inputs` and `fixed_settings` check what a step is given, `embed_context` is what the Ray Data stages share, `outputs`
saves grades, and `paper_tables` repeats the steps for each row of the paper's tables.
"""

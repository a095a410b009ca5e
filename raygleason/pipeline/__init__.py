"""The steps, each whole in one file. Read them in this order:

    embed.py            slides -> mask -> tile, score, select -> normalise -> encode -> Parquet     (Ray Data)
    finetune.py         before that, if the config asks: pure slides' patches -> a tuned encoder    (Ray Train)
    cross_validate.py   Parquet -> folds in parallel (PCA, graph, GCN + DiffPool) -> model, metrics (Ray Train)
    predict.py          Parquet and a saved model -> grades

`inputs` finds and checks what a step is given, and `outputs` saves what the last two have in common.
"""

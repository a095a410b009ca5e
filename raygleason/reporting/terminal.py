"""A command's closing summary."""

import json

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from raygleason.messages.console import printable
from raygleason.runs.results import CheckResult, Comparison, Shown


def print_json(result: CheckResult | Comparison) -> None:
    print(json.dumps(result.as_dict(), indent=1))


def print_result(result: Shown) -> None:
    for part in result.parts():
        if isinstance(part, str):
            print(printable(part))
        else:
            _print_table(part)


def _print_table(rows: pd.DataFrame) -> None:
    table = Table(*map(printable, rows.columns), box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows.itertuples(index=False):
        table.add_row(*(printable(str(cell)) for cell in row))
    # Wide enough never to cut a slide's id short.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)

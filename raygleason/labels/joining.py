"""Several label tables as one."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import permutations

from raygleason.cohort.barcodes import is_normal, parse_barcode
from raygleason.labels.grades import rows_without_tumour
from raygleason.labels.ids import without_folder
from raygleason.labels.label import Label, merge
from raygleason.labels.names import GRADE_ROLES
from raygleason.labels.table import Table, places_of
from raygleason.messages.errors import InputError

Id = tuple[str, str]
"""A role and a value, since slide 1 is not patient 1."""


@dataclass(frozen=True)
class Source:
    name: str
    table: Table
    by_id: dict[str, Label]

    @property
    def role(self) -> str:
        """What its rows are about."""
        return "slide" if "slide" in self.table.places else "patient"

    def ids(self, key: str, label: Label) -> list[Id]:
        """A row's own id, then those of the sample and the patient that it is part of."""
        name = without_folder(key) if self.role == "slide" else key
        if barcode := parse_barcode(name):
            return [("barcode", part) for part in barcode.lineage]
        patient = [("barcode" if parse_barcode(label.patient) else "patient", label.patient)] if label.patient else []
        return [("slide", name)] * (self.role == "slide") + patient


def join(sources: list[Source]) -> dict[str, Label]:
    """Rows with one id complete each other, and what is said of a patient holds for his slides."""
    if len(sources) == 1:
        return sources[0].by_id
    _check_common_ids(sources)
    rows: dict[Id, list[Label]] = defaultdict(list)
    wholes: dict[Id, list[Id]] = defaultdict(list)
    keys, graded_apart = {}, set()
    has_endpoint = any("endpoint" in source.table.places for source in sources)
    for source in sources:
        clear = {} if has_endpoint else rows_without_tumour(source.table)
        for key, label in source.by_id.items():
            own, *larger = source.ids(key, label)
            rows[own].append(label)
            wholes[own] += larger
            keys[own] = f"patient {key}" if own[0] == "patient" else key
            if source.table.places.keys() & {*GRADE_ROLES, "endpoint"} or label.row in clear:
                graded_apart.add(own)

    joined, inherited = {}, {whole for larger in wholes.values() for whole in larger}
    for own in [own for own in rows if own not in inherited]:
        key, above = keys[own], [label for whole in wholes[own] for label in rows.get(whole, [])]
        # A core that is left blank among graded cores, or has no tumour, does not have its patient's grade.
        if is_normal(without_folder(key)) or (own in graded_apart and not any(label.truth for label in rows[own])):
            above = [label.blank() for label in above]
        joined[key] = replace(merge(key, rows[own] + above), row=rows[own][0].row, table=rows[own][0].table)
    return joined


def _check_common_ids(sources: list[Source]) -> None:
    for source, other in permutations(sources, 2):
        # Case numbers in one table must not be taken for the patient numbers of another.
        name = source.table.name(source.role)
        places = places_of(name, other.table.header)
        are_barcodes = all(parse_barcode(key) for key in source.by_id)  # which mean the same in any column
        if (
            places
            and not are_barcodes
            and source.role in other.table.places
            and other.table.places[source.role] not in places
        ):
            raise InputError(
                f"both have a column {name!r}, but the {source.role} in {other.name} is "
                f"{other.table.name(source.role)!r}. To join on {name!r}, use --set 'labels.{source.role}={name}'."
            )
    ids = [{each for row in source.by_id.items() for each in source.ids(*row)} for source in sources]
    for source, own in reversed(list(zip(sources, ids, strict=True))):
        if not any(own & theirs for theirs in ids if theirs is not own):
            raise InputError(
                f"{source.name} has no slide or patient id in common with another table. Write the ids alike, "
                "name their columns with --set labels.patient=NAME or labels.slide, or put two cohorts in one table."
            )

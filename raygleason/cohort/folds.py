"""Splits that never part a patient's slides."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

NEVER_TESTED = -1


def linked_groups(*keys: pd.Series) -> np.ndarray:
    """A group number for each slide, shared by slides that have any key in common. A missing key links nothing."""
    count = len(keys[0])
    slides = np.arange(count)
    firsts = [pd.Series(slides).groupby(key.to_numpy()).transform("first").fillna(pd.Series(slides)) for key in keys]
    links = np.tile(slides, len(keys)), np.concatenate(firsts).astype(int)
    return connected_components(coo_array((np.ones(len(links[0])), links), shape=(count, count)), directed=False)[1]


def cases_of(patients: Iterable[Hashable], by_patient: bool) -> list[list[int]]:
    """The places of the slides that are graded together: each alone, or all of one patient's."""
    found: dict[Hashable, list[int]] = {}
    for place, patient in enumerate(patients):
        found.setdefault(patient if by_patient and pd.notna(patient) else (place,), []).append(place)
    return list(found.values())


def stratified_folds(groups: np.ndarray, strata: np.ndarray, count: int, seed: list[int]) -> np.ndarray:
    """Stratified group k-fold. A group of several strata counts as its rarest.

    scikit-learn's balances slides, not patients, and refuses the small strata that an inner split often has.
    """
    table = pd.DataFrame({"group": groups, "stratum": strata})
    table["commonness"] = table.groupby("stratum")["group"].transform("nunique")
    rarest = table.sort_values(["group", "commonness", "stratum"]).drop_duplicates("group")
    shuffled = rarest.iloc[np.random.default_rng(seed).permutation(len(rarest))].sort_values("stratum", kind="stable")
    return pd.Series(np.arange(len(shuffled)) % count, index=shuffled["group"]).loc[groups].to_numpy()


def balanced_folds(groups: np.ndarray, count: int) -> np.ndarray:
    """For few, unequal groups such as sites: the largest first, each into the emptiest fold."""
    loads, fold_of = np.zeros(count), {}
    for group, size in pd.Series(groups).value_counts(sort=False).sort_values(ascending=False, kind="stable").items():
        fold_of[group] = int(loads.argmin())
        loads[fold_of[group]] += size
    return np.array([fold_of[group] for group in groups])

"""Keeping a patient's cases, and copies of one image, on one side of every split."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpucad.arrays import Integers, Mask


def link_groups(cases: pd.DataFrame) -> Integers:
    """Number the sets of labelled cases that a ``group`` or an identical image ties together."""
    count = len(cases)
    heads, tails = [], []
    for column in ("group", "digest"):
        known = np.flatnonzero((cases[column] != "") & (cases["label"] != ""))
        codes = pd.factorize(cases[column].iloc[known])[0]
        heads.append(known)
        tails.append(known[np.unique(codes, return_index=True)[1]][codes])
    ends = np.concatenate(heads), np.concatenate(tails)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
    return pd.factorize(connected_components(links, directed=False)[1])[0].astype(np.int64)


def grouped_by(cases: pd.DataFrame) -> str:
    """Say what the groups are."""
    known = set(cases["grouped_by"]) & {"patient", "scan"}
    return "patient, else scan" if len(known) == 2 else min(known, default="scan")


def deal_folds(
    groups: Integers, malignant: Mask, usable: Mask, folds: int, rng: np.random.Generator
) -> Integers:
    """Deal whole groups into folds of about equal size and class balance.

    Groups are dealt in turn: those with only malignant cases, then with both, then with only
    benign ones. The groups that hold either class are thus consecutive, so if there are two of
    them, every fold leaves some of that class to train on.

    Parameters
    ----------
    usable
        The cases that can be trained on. Groups with none are dealt last.

    Returns
    -------
    ndarray
        Each case's fold.
    """
    group = np.unique(groups, return_inverse=True)[1]
    positives, negatives = (np.bincount(group, usable & side) for side in (malignant, ~malignant))
    kind = np.select([positives * negatives > 0, positives > 0, negatives > 0], [1, 0, 2], 3)
    # Large groups go first to spread them out; the jitter lets the seed matter.
    size = np.bincount(group) * rng.lognormal(0, 0.4, len(kind))
    fold = np.empty(len(kind), np.int64)
    fold[np.lexsort((-size, kind))] = np.arange(len(kind)) % folds
    return fold[group]

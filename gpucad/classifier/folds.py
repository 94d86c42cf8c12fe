"""Keeping a patient's cases, and copies of one image, on one side of every split."""

import numpy as np
import pandas as pd

from gpucad.archive.patients import with_one_pseudonym_each
from gpucad.arrays import Integers, Mask
from gpucad.classifier.copies import connected_sets, copy_sets
from gpucad.errors import InputError


def link_groups(cases: pd.DataFrame) -> Integers:
    """Number the sets of labelled cases that a ``group`` or copies of an image tie together."""
    labelled = (cases["label"] != "").to_numpy(bool)
    groups = with_one_pseudonym_each(cases["group"])
    ties = [(keys.to_numpy(), (keys != "").to_numpy()) for keys in (groups, cases["digest"])]
    ties.append((copy_sets(cases["fingerprint"].where(labelled, "").tolist()), labelled))
    heads, tails = [], []
    for keys, has_key in ties:
        known = np.flatnonzero(has_key & labelled)
        codes = pd.factorize(keys[known])[0]
        heads.append(known)
        tails.append(known[np.unique(codes, return_index=True)[1]][codes])
    return connected_sets(len(cases), np.concatenate(heads), np.concatenate(tails))


def grouped_by(cases: pd.DataFrame) -> str:
    """Say what the groups are."""
    known = set(cases["grouped_by"])
    return ", else ".join(kind for kind in ("patient", "folder", "scan") if kind in known) or "scan"


def check_folds(folds: int) -> None:
    """Refuse a number of folds that leaves nothing to train on."""
    if folds < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {folds}")


def deal_folds(
    groups: Integers, malignant: Mask, usable: Mask, folds: int, rng: np.random.Generator
) -> Integers:
    """Deal whole groups into folds, each to the fold that is shortest of its classes.

    Groups that hold both classes go first. So each class reaches every fold before any fold gets
    it twice, and if two groups hold it, every fold leaves some of it to train on.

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
    sizes = np.bincount(group)
    shares = np.column_stack(
        [
            np.bincount(group, side) / max(int(side.sum()), 1)
            for side in (usable & ~malignant, usable & malignant)
        ]
    )
    # Large groups go early, so that small ones can even the folds out. Jitter makes it random.
    weight = shares.sum(axis=1) * rng.lognormal(0, 0.5, len(sizes))
    loads = np.zeros((folds, 2))
    totals = np.zeros(folds, np.int64)
    fold = np.empty(len(sizes), np.int64)
    for at in np.lexsort((-weight, -np.count_nonzero(shares, axis=1))):
        fold[at] = lightest = np.lexsort((totals, (loads * shares[at]).sum(axis=1)))[0]
        loads[lightest] += shares[at]
        totals[lightest] += sizes[at]
    return fold[group]

"""Telling masks from images, and giving each mask to its image, by names alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpucad.archive.names import (
    MaskName,
    fold,
    folder_role,
    mask_name,
    without_image_word,
    without_suffix,
)


class Pairing(NamedTuple):
    """Each image's masks, and the masks that belong to no image, with the reason."""

    masks: dict[str, list[str]]
    unpaired: dict[str, str]


def pair_masks(paths: Collection[str], aliases: Mapping[str, str]) -> Pairing:
    """Pair an archive's files in linear time.

    Parameters
    ----------
    paths
        Relative to the archive's folder, with ``/`` between the parts.
    aliases
        A second path that an image goes by, as a DICOM series goes by its folder's.
    """
    roles = {folder_role(_folder(path)) for path in paths}
    named = {role.masks for role in roles if role.masks}
    pairing = _pair(paths, aliases, named)
    used = {folder_role(_folder(mask)).masks for masks in pairing.masks.values() for mask in masks}
    proven = named & (used | {role.masks for role in roles if role.sure})
    return pairing if proven == named else _pair(paths, aliases, proven)


def _pair(paths: Collection[str], aliases: Mapping[str, str], mask_folders: set[str]) -> Pairing:
    pairing = Pairing({}, {})
    candidates: list[tuple[str, MaskName, bool]] = []
    for path in paths:
        apart = folder_role(_folder(path)).masks in mask_folders
        if name := mask_name(_stem(path), in_mask_folder=apart):
            candidates.append((path, name, apart))
        else:
            pairing.masks[path] = []
    if not candidates:
        return pairing

    images = _Images()
    for path in pairing.masks:
        images.add(path, path)
        if path in aliases:
            images.add(path, aliases[path])
    # Doubtful names go first, and short before long: x_tumor may be the image of x_tumor_mask.
    for path, name, apart in sorted(candidates, key=lambda item: (item[1].sure, len(item[0]))):
        owners = images.owners(_folder(path), name, apart)
        if not owners and not name.sure:
            images.add(path, path)
            pairing.masks[path] = []
        elif not owners:
            pairing.unpaired[path] = "a mask with no image"
        elif len(owners) > 1:
            pairing.unpaired[path] = "a mask that fits several images"
        elif name.doubt:
            pairing.unpaired[path] = name.doubt
        else:
            pairing.masks[next(iter(owners))].append(path)
    return pairing


class _Images:
    """Images by where a mask may look for them, and by what it may call them."""

    def __init__(self) -> None:
        self._named: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        self._bare: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        self._in_folder: dict[str, set[str]] = defaultdict(set)

    def add(self, image: str, known_as: str) -> None:
        stem = _stem(known_as)
        bare = without_image_word(stem)
        self._in_folder[_folder(known_as)].add(image)
        for reach, place in _places(_folder(known_as)):
            self._named[reach, place, stem].add(image)
            if bare != stem:
                self._bare[reach, place, bare].add(image)

    def owners(self, folder: str, name: MaskName, apart: bool) -> set[str]:
        """Return the nearest images that fit. Only a folder of masks reaches across the archive."""
        for reach, place in _places(folder)[: 3 if apart else 2 if name.sure else 1]:
            for stem in name.stems:
                for index in (self._named, self._bare) if name.sure else (self._named,):
                    found = index.get((reach, place, stem), set())
                    if len(found) > 1 or any(_in_line(folder, _folder(one)) for one in found):
                        return found
        # A file called just "mask" belongs to the one image beside it.
        return self._in_folder[folder] if "" in name.stems else set()


def _places(folder: str) -> tuple[tuple[str, str], ...]:
    return ("beside", folder), ("partner", folder_role(folder).shared), ("anywhere", "")


def _in_line(first: str, second: str) -> bool:
    """Whether one folder lies in the other's partner, so that no mask strays to another patient."""
    outer, inner = sorted((folder_role(first).shared, folder_role(second).shared), key=len)
    return inner.startswith(outer)


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _stem(path: str) -> str:
    return without_suffix(fold(path.rpartition("/")[2]))

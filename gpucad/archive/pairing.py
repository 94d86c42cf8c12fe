"""Telling masks from images, and giving each mask to its image, by names alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gpucad.archive.names import (
    MaskName,
    fold,
    folder_role,
    mask_name,
    without_image_word,
    without_suffix,
)

# How far a mask looks for its image, and from where.
_Place: TypeAlias = tuple[str, str]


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

    images, drawings = _Images(), set[tuple[str, ...]]()
    for path in pairing.masks:
        images.add(path, path)
        if path in aliases:
            images.add(path, aliases[path])
    # Doubtful names go first, and short before long: x_tumor may be the image of x_tumor_mask.
    for path, name, apart in sorted(
        candidates, key=lambda item: (item[1].sure, len(item[0]), item[0])
    ):
        folder = _folder(path)
        owners = images.owners(folder, name, apart)
        drawing = (*owners, folder, _stem(path).removesuffix("_binary"))
        if not owners and not name.sure:
            images.add(path, path)
            pairing.masks[path] = []
        elif not owners:
            pairing.unpaired[path] = "a mask with no image"
        elif len(owners) > 1:
            pairing.unpaired[path] = "a mask that fits several images"
        elif name.doubt:
            pairing.unpaired[path] = name.doubt
        elif drawing in drawings:
            pairing.unpaired[path] = "another form of a mask already listed"
        else:
            drawings.add(drawing)
            pairing.masks[min(owners)].append(path)
    return pairing


class _Images:
    """Images by where a mask may look for them, and by what it may call them."""

    def __init__(self) -> None:
        self._named: dict[_Place, dict[str, list[str]]] = defaultdict(dict)
        self._bare: dict[_Place, dict[str, list[str]]] = defaultdict(dict)
        self._in_folder: dict[str, set[str]] = defaultdict(set)

    def add(self, image: str, known_as: str) -> None:
        folder, stem = _folder(known_as), _stem(known_as)
        bare = without_image_word(stem)
        self._in_folder[folder].add(image)
        for place in _places(folder):
            self._named[place].setdefault(stem, []).append(image)
            if bare != stem:
                self._bare[place].setdefault(bare, []).append(image)

    def owners(self, folder: str, name: MaskName, apart: bool) -> set[str]:
        """Return the nearest images that fit. Only a folder of masks reaches across the archive."""
        for place in _places(folder)[: 3 if apart else 2 if name.sure else 1]:
            for stem in name.stems:
                for index in (self._named, self._bare) if name.sure else (self._named,):
                    # Three tell one image, which may go by two names, from several.
                    found = set(index[place].get(stem, ())[:3])
                    if len(found) > 1 or any(_in_line(folder, _folder(one)) for one in found):
                        return found
        # A file called just "mask" belongs to the one image beside it.
        return self._in_folder[folder] if "" in name.stems else set()


@lru_cache(maxsize=1024)
def _places(folder: str) -> tuple[_Place, ...]:
    return ("beside", folder), ("partner", folder_role(folder).shared), ("anywhere", "")


@lru_cache(maxsize=1024)
def _in_line(first: str, second: str) -> bool:
    """Whether one folder lies in the other's partner, so that no mask strays to another patient."""
    outer, inner = sorted((folder_role(first).shared, folder_role(second).shared), key=len)
    return inner.startswith(outer)


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _stem(path: str) -> str:
    return without_suffix(fold(path.rpartition("/")[2]))

"""Telling masks from images, and giving each mask to its image."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from gpucad.archive.finding.name_conventions import (
    MaskName,
    folder_role,
    mask_name,
    unnamed_mask,
    without_image_word,
)
from gpucad.archive.names import fold, without_suffix

# How far a mask looks for its image, and from where.
_Place: TypeAlias = tuple[str, str]

# Pascal VOC draws each lesion twice: by instance, which tells two lesions apart, and by class.
_VOC_FOLDER = re.compile(r"(?i)segmentation(?:object|(class))\w*")
_CHANNEL = re.compile(r"(?i)((?:.*/)?images(?:tr|ts|val?)/([^/]+))_000(\d)(\.[a-z.]+)")
# Suffixes that a case's id keeps, since only their content shows that such files are scans.
_OTHER_SUFFIX = re.compile(r"\.(hdr(\.gz)?|avi|mp4|mov|mkv|wmv|mpe?g|m4v|webm)$")


class Pairing(NamedTuple):
    """Each image's masks, and the files that are neither, with the reason."""

    masks: dict[str, list[str]]
    unpaired: dict[str, str]


def pair_masks(
    paths: Collection[str], aliases: Mapping[str, str], known: Collection[str] = ()
) -> Pairing:
    """Pair an archive's files in linear time.

    Parameters
    ----------
    paths
        Relative to the archive's folder, with ``/`` between the parts.
    aliases
        A second path that an image goes by, as a DICOM series goes by its folder's.
    known
        The paths that are masks, whatever their names.
    """
    roles = {folder_role(_folder(path)) for path in paths}
    named = {role.masks for role in roles if role.masks}
    pairing = _pair(paths, aliases, named, known)
    used = {folder_role(_folder(mask)).masks for masks in pairing.masks.values() for mask in masks}
    proven = named & (used | {role.masks for role in roles if role.sure})
    if proven != named:
        pairing = _pair(paths, aliases, proven, known)
    for channel in _further_channels(pairing.masks):
        del pairing.masks[channel]
        pairing.unpaired[channel] = "a further channel of an nnU-Net case"
    return pairing


def _pair(
    paths: Collection[str],
    aliases: Mapping[str, str],
    mask_folders: set[str],
    known: Collection[str],
) -> Pairing:
    pairing = Pairing({}, {})
    candidates: list[tuple[str, MaskName, bool]] = []
    for path in paths:
        apart = folder_role(_folder(path)).masks in mask_folders
        name = mask_name(_stem(path), in_mask_folder=apart)
        if path in known:
            candidates.append((path, unnamed_mask(_stem(path), name), True))
        elif name:
            candidates.append((path, name, apart))
        else:
            pairing.masks[path] = []
    if not candidates:
        return pairing

    images, drawings = ImageIndex(pairing.masks, aliases), set[tuple[str, ...]]()
    # Doubtful names go first, and short before long: x_tumor may be the image of x_tumor_mask.
    candidates.sort(key=lambda item: (item[1].sure, _is_by_class(item[0]), len(item[0]), item[0]))
    for path, name, apart in candidates:
        folder = _folder(path)
        owners = images.owners(folder, name, apart)
        if not owners and path in known:
            owners = images.across(folder, name)
        drawing = (*owners, _VOC_FOLDER.sub("", folder), _stem(path).removesuffix("_binary"))
        if not owners and not name.sure:
            images.add(path, path)
            pairing.masks[path] = []
        elif not owners:
            pairing.unpaired[path] = "a mask with no image"
        elif len(owners) > 1:
            pairing.unpaired[path] = "a mask that fits several images"
        elif name.doubt:
            pairing.unpaired[path] = name.doubt
        elif folder.lower().endswith("visualization"):
            pairing.unpaired[path] = "a picture of a mask"
        elif drawing in drawings:
            pairing.unpaired[path] = "another form of a mask already listed"
        else:
            drawings.add(drawing)
            pairing.masks[min(owners)].append(path)
    return pairing


def _is_by_class(path: str) -> bool:
    return any(_VOC_FOLDER.findall(path))


def _further_channels(masks: Mapping[str, list[str]]) -> list[str]:
    """nnU-Net keeps a case's channels as x_0000, x_0001 and so on, and its one mask as x."""

    def is_further(path: str) -> bool:
        if not (found := _CHANNEL.fullmatch(path)) or found[3] == "0" or masks[path]:
            return False
        first = masks.get(f"{found[1]}_0000{found[4]}")
        if first:
            return _stem(first[0]) == fold(found[2])
        # With no mask to tell by, case_0001 is the second case and case_7_0001 a channel.
        return first is not None and any(map(str.isdigit, found[2]))

    return [path for path in masks if "_000" in path and is_further(path)]


class ImageIndex:
    """Images by where a mask may look for them, and by what it may call them."""

    def __init__(self, images: Iterable[str], aliases: Mapping[str, str]) -> None:
        self._named: dict[_Place, dict[str, list[str]]] = defaultdict(dict)
        self._bare: dict[_Place, dict[str, list[str]]] = defaultdict(dict)
        self._in_folder: dict[str, set[str]] = defaultdict(set)
        self._across: dict[tuple[str, str], list[str]] = defaultdict(list)
        for image in images:
            self.add(image, image)
            if image in aliases:
                self.add(image, aliases[image])

    def add(self, image: str, known_as: str) -> None:
        """List an image under a path."""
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
        return set(islice(self._in_folder[folder], 2)) if "" in name.stems else set()

    def across(self, folder: str, name: MaskName) -> set[str]:
        """Return the images that fit where one part of the path differs: pics/x for drawn/x."""
        for above, images in () if self._across else self._in_folder.items():
            for pattern in _with_a_part_open(above):
                for image in images:
                    for stem in {_stem(image), without_image_word(_stem(image))}:
                        self._across[pattern, stem].append(image)
        for stem in filter(None, name.stems):
            for pattern in _with_a_part_open(folder):
                found = self._across.get((pattern, stem), [])[:3]
                # Folders that differ only in a number are two patients', not two roles.
                if found := [one for one in found if _words(_folder(one)) != _words(folder)]:
                    return set(found)
        return set()


def _with_a_part_open(folder: str) -> Iterator[str]:
    parts = folder.split("/")
    return ("/".join([*parts[:at], "*", *parts[at + 1 :]]) for at in range(len(parts)))


def _words(folder: str) -> str:
    return re.sub(r"\d+", "", folder)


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
    return _OTHER_SUFFIX.sub("", without_suffix(fold(path.rpartition("/")[2])))

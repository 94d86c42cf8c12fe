"""The one path from pixels to results: read, orient, outline, measure."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from math import isnan, prod
from typing import Any

import numpy as np
import xxhash

from gpucad.archive.air import is_in_air
from gpucad.archive.axes import Turn
from gpucad.archive.cases import NO_SPACING, Case, LoadedCase
from gpucad.archive.fingerprints import fingerprint
from gpucad.archive.scans import Scan, check_ultrasound
from gpucad.arrays import Array, Integers, Pixels
from gpucad.backend import Backend
from gpucad.errors import CaseError, NoContourError, NoLesionError, as_case_error
from gpucad.features.extents import fetched, slice_areas, tightened
from gpucad.features.measure import measure_lesions
from gpucad.features.noise import is_noise_or_print, roughness
from gpucad.features.recipes import FEATURE_GROUPS
from gpucad.features.sizes import Placed, sizes_of
from gpucad.lesions import Box, Lesion, Plan, Result, whole_window
from gpucad.upright import Upright, Views

# No lesion that a search may report is longer or shorter, or covers more of its view.
LONGEST_MM, SHORTEST_MM, LARGEST_SHARE = 100, 2, 0.75
IMPLAUSIBLE = "implausible outline"


@dataclass(eq=False)
class _Finding:
    """A lesion on its way to a result.

    Attributes
    ----------
    lesion
        In the turned view, once it is outlined.
    box
        What to outline it from, in the turned view. With neither, the view is searched.
    drawn
        The user's own mask in the stored scan, which gives the sizes.
    """

    result: Result
    scan: Upright
    lesion: Lesion | None = None
    box: Box | None = None
    drawn: Lesion | None = None


def read_cases(
    cases: Sequence[Case], plan: Plan, every_mask: bool = False
) -> list[LoadedCase | CaseError]:
    """Read cases that share one scan, which is decoded once.

    A mask is read only if the plan's region uses it, or ``every_mask`` is set.
    """
    from gpucad.archive.load import load_case, load_scan

    try:
        decoded = load_scan(cases[0])
        facts = scan_facts(decoded[1], plan.axis)
    except Exception as error:
        return [as_case_error(error)] * len(cases)

    loads: list[LoadedCase | CaseError] = []
    for case in cases:
        is_outlined = case.mask is not None and case.region == plan.region
        is_prompt = plan.region == "mask" or (plan.region == "box" and case.box is None)
        is_unused = case.mask is not None and not (every_mask or is_outlined or is_prompt)
        wanted = replace(case, mask=None) if is_unused else case
        try:
            loads.append(replace(load_case(wanted, decoded), is_outlined=is_outlined, facts=facts))
        except Exception as error:
            loads.append(as_case_error(error))
    return loads


def scan_facts(scan: Scan, axis: int) -> dict[str, Any]:
    """Return what the tables say of a scan on the host, whatever is found in it."""
    sliced = Turn.of(scan, axis=axis).scan(scan).pixels
    digest = xxhash.xxh3_64(repr(sliced.shape).encode())
    digest.update(np.ascontiguousarray(sliced).data)
    return {
        "patient": scan.patient or "",
        "shape": list(scan.pixels.shape),
        "digest": digest.hexdigest(),
        "fingerprint": fingerprint(scan.pixels),
        "roughness": roughness(sliced[len(sliced) // 2]),
        "grey_mapping": scan.grey_mapping,
        "overlay_share": float(scan.overlay_share),
    }


def analyse(
    cases: Sequence[LoadedCase],
    plan: Plan,
    backend: Backend,
    device: AbstractContextManager[object] | None = None,
) -> list[list[Result]]:
    """Find, outline and measure each case's lesions, all in one batch.

    Parameters
    ----------
    device
        A lock to hold while the backend works. Views are found before it is taken, and masks are
        compressed and pictures drawn after it is given back.

    Returns
    -------
    list of list of Result
        For each case, a result for each lesion, or one that says why there is none. A case's
        results do not depend on the other cases.
    """
    viewed = list(_viewed(cases, plan, backend))
    with device or nullcontext():
        prompted = [_prompted(*pair, plan) for pair in zip(cases, viewed, strict=True)]
        listed = [findings for findings in prompted if isinstance(findings, list)]
        _outline(listed, backend)
        findings = [finding for findings in listed for finding in findings]
        if plan.region == "auto":
            _check_sizes(findings, backend)
        if plan.groups:
            _measure(findings, plan, backend)
        if plan.sizes:
            _size(findings, backend)
        if plan.masks or plan.pictures:
            outlined = _outlined(findings)
            for one, lesion in zip(
                outlined, fetched(list(outlined.values()), backend), strict=True
            ):
                one.lesion = lesion
    for finding in findings:
        _describe(finding, plan)
        if plan.pictures:
            finding.result.picture = _picture(finding)
    return [
        [one.result for one in findings]
        if isinstance(findings, list)
        else [Result(facts=dict(case.facts)).fail(findings)]
        for case, findings in zip(cases, prompted, strict=True)
    ]


def with_spacing(case: LoadedCase) -> Scan:
    """Return a case's scan, with the steps that the user gave in place of the header's."""
    if case.spacing == NO_SPACING:
        return case.scan

    def overridden(spacing: Iterable[float]) -> tuple[float, float, float]:
        z, y, x = (given or step for given, step in zip(case.spacing, spacing, strict=True))
        return z, y, x

    scan = case.scan
    views = tuple(view._replace(spacing=overridden(view.spacing)) for view in scan.regions)
    return replace(
        scan, spacing=overridden(scan.spacing), regions=views, has_placeholder_spacing=False
    )


def _viewed(
    cases: Sequence[LoadedCase], plan: Plan, backend: Backend
) -> Iterator[Views | CaseError]:
    """Yield each case's views, or why it is refused. The cases of one scan share theirs."""
    views: dict[object, Views] = {}
    for case in cases:
        try:
            check_ultrasound(case.scan)
            if (key := (case.scan, case.spacing, case.probe)) not in views:
                views[key] = Views(with_spacing(case), case.probe, plan, backend)
            for name in plan.groups:
                if check := FEATURE_GROUPS[name].check_scan:
                    check(views[key].scan)
            if plan.region != "field":
                views[key].find()
            yield views[key]
        except CaseError as error:
            yield error.with_traceback(None)


def _prompted(case: LoadedCase, views: Views | CaseError, plan: Plan) -> list[_Finding] | CaseError:
    try:
        return views if isinstance(views, CaseError) else list(_prompts(case, views, plan))
    except CaseError as error:
        return error.with_traceback(None)


def _prompts(case: LoadedCase, views: Views, plan: Plan) -> Iterator[_Finding]:
    """Yield what the plan's region makes of a case's masks and box."""

    def finding(view: Upright, name: str = "", **known: Any) -> _Finding:
        return _Finding(Result(name, facts=dict(case.facts)), view, **known)

    def as_drawn(mask: Lesion) -> _Finding:
        view = views.around(mask.box, mask.mask)
        return finding(view, mask.name, lesion=view.lesion(mask), drawn=mask)

    def boxed(box: Box, name: str = "", drawn: Lesion | None = None) -> _Finding:
        view = views.around(box)
        return finding(view, name, box=view.box(box), drawn=drawn)

    if case.is_outlined and plan.region == "auto":
        # The labels that `segment` wrote are the lesions of one search.
        for place, mask in enumerate(case.masks, start=1):
            number = int(mask.name) if mask.name.isdigit() else place
            yield as_drawn(replace(mask, name="", number=number))
    elif case.is_outlined or plan.region == "mask":
        if not case.masks:
            raise CaseError("no mask", "region mask needs a drawn mask for every case")
        yield from map(as_drawn, case.masks)
    elif plan.region == "field":
        view = views.whole()
        yield finding(view, lesion=Lesion(Box.of(whole_window(view.turned.pixels.shape)), None))
    elif plan.region == "auto":
        yield from map(finding, views.every())
    elif case.box is not None:
        yield boxed(case.box)
    elif case.masks:
        from gpucad.segmentation.prompts import loose_box

        for mask in case.masks:
            yield boxed(loose_box(mask, case.scan.pixels.shape, case.scan.is_cine), mask.name, mask)
    else:
        raise CaseError("no box", "region box needs x0, y0, x1 and y1, or a mask")


def _outline(cases: Sequence[list[_Finding]], backend: Backend) -> None:
    """Give each finding its lesion or its fault. A search replaces a case's findings by its own."""
    wanted = [one for findings in cases for one in findings if one.lesion is None]
    if not wanted:
        return
    from gpucad.segmentation.outline import Prompt, outline_lesions

    prompts = [Prompt(one.scan.turned, one.box) for one in wanted]
    outlined = dict(zip(wanted, outline_lesions(prompts, backend), strict=True))
    for findings in cases:
        if findings[0].lesion is None and findings[0].box is None:
            findings[:] = _searched({one: outlined[one] for one in findings}, backend)
            continue
        for one in findings:
            if isinstance(lesions := outlined.get(one), CaseError):
                one.result.fail(lesions)
            elif lesions:
                (one.lesion,) = lesions


def _searched(views: dict[_Finding, list[Lesion] | CaseError], backend: Backend) -> list[_Finding]:
    """Rank the lesions of all a scan's views, or say why it has none."""
    found = [
        (view, lesion)
        for view, lesions in views.items()
        if isinstance(lesions, list)
        if len(view.scan.turned.pixels) > 1 or not is_in_air(_middle(view.scan))
        for lesion in lesions
    ]
    if not found:
        for view, outcome in views.items():
            view.result.fail(_why_none(view.scan, outcome, backend))
        # The scan is clear only if every view is.
        return [max(views, key=lambda view: (view.result.status == "error", _is_doubted(view)))]
    found.sort(key=lambda pair: -pair[1].confidence)
    ranked = []
    for number, (view, lesion) in enumerate(found, start=1):
        result = replace(view.result, facts=dict(view.result.facts))
        ranked.append(replace(view, result=result, lesion=replace(lesion, number=number)))
    return ranked


def _is_doubted(finding: _Finding) -> bool:
    return bool(finding.result.review or finding.scan.review)


def _why_none(view: Upright, outcome: list[Lesion] | CaseError, backend: Backend) -> CaseError:
    """Say why a view has no lesion, and ask for review unless its search can be believed."""
    from gpucad.segmentation.probe import is_other_organ

    if isinstance(outcome, NoContourError):
        return NoLesionError("no outline", "the search found something that has no contour", True)
    if isinstance(outcome, CaseError) and not isinstance(outcome, NoLesionError):
        return outcome
    scan, middle = view.on_host, _middle(view)
    is_blank = not np.ptp(middle) and not np.ptp(scan.pixels)
    if is_blank or (scan.tissue is not None and not scan.tissue.any()):
        doubt = "shows no tissue"
    elif is_noise_or_print(middle):
        doubt = "looks like noise or print"
    elif is_other_organ(view.turned, backend):
        doubt = "does not look like a breast"
    else:
        return NoLesionError("no lesion found")
    return NoLesionError("unfamiliar", f"no lesion found, in what {doubt}", True)


def _middle(view: Upright) -> Pixels:
    pixels = view.on_host.pixels
    return pixels[len(pixels) // 2]


def _outlined(findings: Sequence[_Finding]) -> dict[_Finding, Lesion]:
    return {one: one.lesion for one in findings if one.lesion and one.lesion.mask is not None}


def _check_sizes(findings: Sequence[_Finding], backend: Backend) -> None:
    """Send the lesions of a search to review, if their sizes show that they cannot be lesions."""
    outlined = _outlined(findings)
    tight = tightened(list(outlined.values()), backend)
    masks: list[Array] = [lesion.mask for lesion in tight]
    for one, lesion, areas in zip(outlined, tight, slice_areas(masks, backend), strict=True):
        doubt = _implausible(lesion, areas, one.scan.turned)
        if doubt and one.drawn:
            # A person may have drawn it so, and then it is measured all the same.
            one.result.review = f"{IMPLAUSIBLE}: {doubt}"
        elif doubt:
            one.result.fail(CaseError(IMPLAUSIBLE, doubt, review=True))


def _implausible(tight: Lesion, areas: Integers, scan: Scan) -> str:
    """Say why a lesion with these areas in its slices cannot be one, if it cannot."""
    if (share := areas.max(initial=0) / prod(scan.pixels.shape[1:])) > LARGEST_SHARE:
        return f"it covers {share:.0%} of the picture"
    sides = [side.stop - side.start for side in tight.box.window]
    lengths = np.multiply(sides, scan.spacing)[int(scan.is_cine) :]
    longest = max(lengths[np.isfinite(lengths)], default=SHORTEST_MM)
    return "" if SHORTEST_MM <= longest <= LONGEST_MM else f"it is {longest:.3g} mm long"


def _measure(findings: Sequence[_Finding], plan: Plan, backend: Backend) -> None:
    sound = [one for one in findings if one.result.status == "ok"]
    lesions = {one: (one.scan.turned, one.lesion) for one in sound if one.lesion is not None}
    groups = [FEATURE_GROUPS[name] for name in plan.groups]
    measured = measure_lesions(list(lesions.values()), groups, backend, plan.substantial)
    for finding, samples in zip(lesions, measured, strict=True):
        result = finding.result
        if isinstance(samples, CaseError):
            result.fail(samples)
        else:
            result.slices, result.pixels, result.values = samples


def _size(findings: Sequence[_Finding], backend: Backend) -> None:
    """Add each lesion's place in the stored scan, and its sizes."""
    stored = {one: one.scan.back(own) for one, own in _outlined(findings).items() if not one.drawn}
    stored |= {one: one.drawn for one in findings if one.drawn}
    placed = [
        Placed(one.scan.stored, lesion, one.scan.probe, one.scan.views)
        for one, lesion in stored.items()
    ]
    for one, sizes in zip(stored, sizes_of(placed, backend), strict=True):
        one.result.facts |= sizes
        if sizes:
            one.result.number = one.lesion.number if one.lesion else 1


def _describe(finding: _Finding, plan: Plan) -> None:
    """Complete a result with its scan's geometry, and what the plan keeps of its lesion."""
    result, scan, lesion = finding.result, finding.scan, finding.lesion
    probe = scan.probe
    result.review = result.review or (lesion.review if lesion else "") or scan.review
    numbers = dict(zip(("spacing_z", "spacing_y", "spacing_x"), scan.turned.spacing, strict=True))
    numbers |= {"confidence": lesion.confidence} if lesion else {}
    result.facts |= {name: float(value) for name, value in numbers.items() if not isnan(value)}
    result.facts |= {"probe": probe, "proportions": list(scan.stored.proportions)}
    if scan.stored.has_placeholder_spacing:
        result.facts["has_placeholder_spacing"] = True

    is_outlined = lesion is not None and lesion.mask is not None
    marked = finding.drawn or (lesion if is_outlined else None)
    if plan.masks and marked and not marked.is_empty:
        result.number = lesion.number if lesion else 1
        result.mask = scan.back(lesion).packed() if lesion else b""


def _picture(finding: _Finding) -> bytes:
    """Picture a lesion, or a scan in which a search found none."""
    from gpucad.pictures import draw_lesion, draw_scan

    scan, lesion = finding.scan.on_host, finding.lesion
    if lesion is None or lesion.mask is None or lesion.is_empty:
        return draw_scan(scan) if finding.result.status == "no-lesion" else b""
    lesion = lesion.tight()
    return draw_lesion(scan, lesion.corner, np.asarray(lesion.mask))

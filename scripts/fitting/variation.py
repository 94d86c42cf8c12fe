"""How another scanner, or another operator, might show the same tissue. Grey runs from 0 to 1."""

import cv2
import numpy as np


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def rescanned(grey, rng):
    """Change the resolution, sharpness, speckle, time-gain curve, black level and grey map."""
    size = grey.shape[::-1]
    if rng.random() < 0.3:
        coarse = np.maximum(np.array(size) / log_uniform(rng, 1, (4, 2.5)), 8).astype(int)
        grey = cv2.resize(cv2.resize(grey, coarse, interpolation=cv2.INTER_AREA), size)
    if rng.random() < 0.5:
        blurred = cv2.GaussianBlur(grey, None, rng.uniform(0.6, 2))
        grey = grey + rng.uniform(-1, 1) * (grey - blurred)
    if rng.random() < 0.45:
        grains = (np.array(grey.shape) / rng.uniform(1, (2, 3.5))).astype(int)
        noise = cv2.resize(rng.standard_normal(grains, np.float32), size)
        grey = grey + rng.uniform(0, 1) * grey.std() * noise * (0.15 + 0.7 * grey)
    gain = rng.normal(1, 0.06, (4, 3)) * rng.normal(1, 0.07, (4, 1))
    grey = grey * cv2.resize(gain.astype(np.float32), size)
    black, white = grey.min(), grey.max()
    grey = (grey - black) / max(white - black, 0.05)
    if rng.random() < 0.25:
        grey = grey * rng.uniform(1, 1.3) - rng.uniform(0, 0.8) * np.median(grey[::4, ::4]) / 2
    return (grey.clip(0, 1) + np.float32(0.02)) ** np.float32(rng.lognormal(0, 0.3)) * 0.9


def with_calipers(grey, rng, centre, radii):
    """Draw calipers around an ellipse. Real ones stand on lesions only, and more on benign ones."""
    ink, white = np.zeros(grey.shape, np.uint8), max(grey.max(), 0.5)
    marker = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
    length, is_dotted = int(rng.integers(3, 12)), rng.random() < 0.5
    for angle in rng.normal(0, 0.3) + np.arange(rng.integers(1, 3)) * np.pi / 2:
        reach = radii * np.array([np.cos(angle), np.sin(angle)])
        for end in (centre - reach, centre + reach):
            cv2.drawMarker(ink, end.astype(int).tolist(), 1, marker, length)
        for step in np.linspace(-1, 1, int(np.hypot(*reach)) // 2 if is_dotted else 0):
            cv2.circle(ink, (centre + step * reach).astype(int).tolist(), 0, 1)
    if rng.random() < 0.3:
        corner = (np.array(grey.shape[::-1]) * rng.uniform((0, 0.6), (0.6, 1))).astype(int)
        cv2.putText(ink, "LT 10:00 3CM", corner.tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.3, 1)
    return grey + np.float32(rng.uniform(0.4, 1)) * ink * (white - grey)


def padding(shape, rng):
    """Mark what a frame might leave blank: a strip, a corner, or all around a fan."""
    y, x = np.indices(shape) / np.array(shape)[:, None, None]
    x = x[:, ::-1] if rng.random() < 0.5 else x
    kind = rng.integers(4)
    if kind == 0:
        return x < rng.uniform(0.02, 0.3)
    if kind == 1:
        return y > rng.uniform(0.65, 0.98)
    if kind == 2:
        return (x < rng.uniform(0.05, 0.25)) & (
            np.abs(y - rng.integers(2)) < rng.uniform(0.05, 0.3)
        )
    across, apex = np.abs(x - 0.5), rng.uniform(0.1, 1.5)
    beside = across > 0.5 * (y + apex) / (apex + rng.uniform(0.4, 1))
    return beside | (np.hypot(across, y + apex) > 1 + apex)


def warped(planes, rng, centre, step, side, border):
    """Cut a square of ``side`` cells of ``step`` (x, y) pixels, sheared, bent and maybe mirrored.

    Up stays up, as shadows fall downwards.
    """
    turn = np.eye(2) + rng.normal(0, 0.09, (2, 2)) * (1 - np.eye(2))
    turn[0] *= rng.choice([-1, 1])
    cells = np.indices((side, side), np.float32)[::-1].transpose(1, 2, 0) - (side - 1) / 2
    bend = rng.normal(0, 0.008 * side, (5, 5, 2)).astype(np.float32)
    cells = cells + cv2.resize(bend, (side, side), interpolation=cv2.INTER_CUBIC)
    source = cv2.transform(cells, np.column_stack([turn * np.array(step)[:, None], centre]))
    return [cv2.remap(plane, source, None, cv2.INTER_LINEAR, borderMode=border) for plane in planes]

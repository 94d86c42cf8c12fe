"""Fitting a network to its examples."""

import numpy as np
import torch
from torch.nn import functional
from torch.optim import swa_utils

BATCH = 24
WEIGHTS = {"lesion": 1, "boxed": 1, "unboxed": 0.6, "malignant": 0.8, "present": 0.3}


def batch_of(draw, size=BATCH):
    images, targets = zip(*(draw() for _ in range(size)), strict=True)
    stacked = {name: np.array([t[name] for t in targets], np.float32) for name in targets[0]}
    return torch.from_numpy(np.stack(images)), {k: torch.from_numpy(v) for k, v in stacked.items()}


def fit(network, draw, steps, rate):
    """Return the running average of a network's weights over ``steps`` batches."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, total_steps=steps, pct_start=0.08, final_div_factor=1
    )
    blend = swa_utils.get_ema_multi_avg_fn(1 - 40 / steps)
    average = swa_utils.AveragedModel(network, multi_avg_fn=blend, use_buffers=True)
    network.train()
    recent = []
    for step in range(1, steps + 1):
        images, targets = batch_of(draw)
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(images)
        losses = {name: _loss(name, maps[name], target) for name, target in targets.items()}
        optimiser.zero_grad()
        sum(WEIGHTS.get(name, 1) * loss for name, loss in losses.items()).backward()
        optimiser.step()
        schedule.step()
        if step % 8 == 0:
            average.update_parameters(network)
        recent.append([loss.item() for loss in losses.values()])
        if step % 200 == 0:
            means = np.mean(recent[-200:], axis=0).round(3).tolist()
            print(step, dict(zip(losses, means, strict=True)), flush=True)
    return average.module.eval()


def _loss(name, odds, target):
    is_known = ~target.reshape(len(target), -1)[:, 0].isnan()
    odds, target = odds[is_known], target[is_known]
    if not is_known.any():
        return odds.sum()
    if name == "side":
        return functional.cross_entropy(odds.mean(dim=(2, 3)), target, label_smoothing=0.01)
    if target.ndim == 1:
        target = target.clamp(0.01, 0.99)
        return functional.binary_cross_entropy_with_logits(odds.mean(dim=(1, 2, 3)), target)
    odds = (odds if odds.shape[1] == 1 else functional.pixel_shuffle(odds, 2))[:, 0]
    chance = odds.sigmoid()
    # Dice counts a small lesion as much as a large one. The 4 makes an empty mask reachable.
    shared, total = (chance * target).sum(dim=(1, 2)), (chance + target).sum(dim=(1, 2))
    missed = 1 - ((2 * shared + 4) / (total + 4)).mean()
    loss = 2 * functional.binary_cross_entropy_with_logits(odds, target)
    return loss + (missed / 2 + _peak_loss(odds, target) / 3 if name == "lesion" else missed)


def _peak_loss(odds, target):
    """The search ranks by peaks: want a high one in each lesion, and none away from any."""
    is_near = functional.max_pool2d(target[:, None], 5, 1, 2)[:, 0] > 0.1
    inside, outside = (
        odds.masked_fill(~where, -30).flatten(1).topk(3).values.mean(dim=1)
        for where in (target > 0.5, ~is_near)
    )
    has_lesion = (target > 0.5).sum(dim=(1, 2)) >= 3
    return (functional.softplus(-inside) * has_lesion + functional.softplus(outside)).mean()

"""Algorithms 1 to 4 of the paper in slow, plain NumPy. The random draws are arguments."""

import numpy as np


def normalising_matrix(shape, mean):
    """Equation 2, as a general least-squares problem."""
    rows = [row for x, y in shape for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, _, _ = np.linalg.lstsq(np.array(rows, float), mean.ravel(), rcond=None)[0]
    return np.array([[a, -b], [b, a]])


def indexed_pixels(image, shape, mean, landmarks, offsets):
    """Equation 9, with everything in pixels."""
    back = np.linalg.inv(normalising_matrix(shape, mean))
    values = []
    for landmark, offset in zip(landmarks, offsets):
        x, y = np.floor(shape[landmark] + back @ offset + 0.5).astype(int)
        values.append(image[np.clip(y, 0, len(image) - 1), np.clip(x, 0, image.shape[1] - 1)])
    return np.array(values, float)


def best_pair(pixels, target):
    """Equation 10, by trying every pair."""
    best, chosen = -np.inf, None
    for m in range(pixels.shape[1]):
        for n in range(pixels.shape[1]):
            feature = pixels[:, m] - pixels[:, n]
            if feature.std() > 0 and (correlation := np.corrcoef(feature, target)[0, 1]) > best:
                best, chosen = correlation, (m, n)
    return chosen


def leaf_of(pixels, pairs, thresholds):
    return sum(2**f for f, (m, n) in enumerate(pairs) if pixels[m] - pixels[n] > thresholds[f])


def learn_stage(images, shapes, truths, mean, landmarks, offsets, projections, uniforms, beta):
    pixels = np.array(
        [indexed_pixels(i, s, mean, landmarks, offsets) for i, s in zip(images, shapes)]
    )
    targets = np.array(
        [((t - s) @ normalising_matrix(s, mean).T).ravel() for s, t in zip(shapes, truths)]
    )
    ferns = []
    for directions, uniform in zip(projections, uniforms):
        pairs = [best_pair(pixels, targets @ direction) for direction in directions]
        ranges = np.array([np.abs(pixels[:, m] - pixels[:, n]).max() for m, n in pairs])
        thresholds = 0.2 * ranges * uniform
        bins = np.array([leaf_of(row, pairs, thresholds) for row in pixels])
        outputs = np.zeros((2 ** len(pairs), targets.shape[1]))
        for b in np.unique(bins):
            members = targets[bins == b]
            outputs[b] = members.mean(axis=0) / (1 + beta / len(members))  # Equation 7.
        targets = targets - outputs[bins]
        ferns.append((pairs, thresholds, outputs))
    return ferns


def apply_stage(image, shape, mean, landmarks, offsets, ferns):
    """Equation 4."""
    pixels = indexed_pixels(image, shape, mean, landmarks, offsets)
    step = sum(outputs[leaf_of(pixels, pairs, thresholds)] for pairs, thresholds, outputs in ferns)
    return shape + step.reshape(-1, 2) @ np.linalg.inv(normalising_matrix(shape, mean)).T

"""Each solver's definition, for one group, in plain float64 NumPy. A group is (patches, *patch_shape)."""

import numpy as np


def edge(rows, columns):
    return (np.sqrt(rows) + np.sqrt(columns)) ** 2


def with_values(matrix, rule):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * rule(values)) @ right


def truncated(matrix, squared_threshold):
    return with_values(matrix, lambda s: s * (s**2 > squared_threshold))


def optimal_threshold(short, long):
    beta = short / long
    return long * (2 * (beta + 1) + 8 * beta / (beta + 1 + np.sqrt(beta**2 + 14 * beta + 1)))


def on_centred(solve):
    def solve_group(group, plugin):
        mean = group.mean(axis=0)
        return mean + solve(group - mean, plugin).reshape(group.shape)

    return solve_group


def spectral(rule):
    """Make a definition from a rule for singular values, given the group size and the noise matrix's sides."""

    @on_centred
    def solve(group, plugin):
        matrix = group.reshape(len(group), -1)
        short, long = sorted((len(matrix) - 1, matrix.shape[1]))
        return with_values(matrix, lambda s: rule(s, plugin, len(matrix), short, long))

    return solve


@spectral
def svd(s, plugin, patches, short, long):
    def akaike(rank):
        rest = s[rank:short] ** 2
        return -2 * long * len(rest) * (np.log(rest).mean() - np.log(rest.mean())) + 2 * rank * (2 * short - rank)

    rules = {
        "edge": lambda: np.sum(s**2 > plugin.strength * edge(short, long)),
        "optimal": lambda: np.sum(s**2 > plugin.strength * optimal_threshold(short, long)),
        "energy": lambda: np.searchsorted(np.cumsum(s**2) / np.sum(s**2), plugin.energy) + 1,
        "aic": lambda: min(range(short), key=akaike),
    }
    return s * (np.arange(len(s)) < rules.get(plugin.rank, lambda: plugin.rank)())


def damped_svd(group, plugin):
    def rule(s):
        whole = s**2 > plugin.strength * edge(*matrix.shape)
        share = np.sqrt(plugin.allowance * np.sum(s[whole][1:] ** 2) / (np.sum(s[~whole] ** 2) + 1))
        return s * np.where(whole, 1, min(share, 0.5))

    matrix = group.reshape(len(group), -1)
    return with_values(matrix, rule).reshape(group.shape)


@spectral
def pca(s, plugin, patches, short, long):
    return s * (s / np.sqrt(patches) > plugin.threshold)


@spectral
def nnm(s, plugin, patches, short, long):
    return np.maximum(s - np.sqrt(plugin.strength * edge(short, long)), 0)


@spectral
def optimal_shrinkage(s, plugin, patches, short, long):
    beta, y = short / long, s / np.sqrt(long) + 1e-30
    return np.sqrt(long * np.abs((y**2 - beta - 1) ** 2 - 4 * beta)) / y * (y > 1 + np.sqrt(beta))


@spectral
def wnnm(s, plugin, patches, short, long):
    c = edge(short, long) / 4 if plugin.weight is None else plugin.weight * np.sqrt(patches)
    return (s + np.sqrt(np.abs(s**2 - 4 * c))) / 2 * (s**2 > 4 * c)


@spectral
def schatten_p(s, plugin, patches, short, long):
    p, t = plugin.power, np.sqrt(np.maximum(s**2 - patches, 0))
    for _ in range(4):
        w = plugin.weight * np.sqrt(patches) / (t ** (1 / p) + 1e-6)
        kept = s > (2 * w * (1 - p)) ** (1 / (2 - p)) + w * p * (2 * w * (1 - p)) ** ((p - 1) / (2 - p))
        t = s * kept
        for _ in range(4):
            t[kept] = s[kept] - w[kept] * p * t[kept] ** (p - 1)
    return t


@spectral
def wiener(s, plugin, patches, short, long):
    """With the group as its own pilot."""
    return s**3 / (s**2 + plugin.strength * (long if len(s) == patches else patches))


def mppca(group, plugin):
    matrix = group.reshape(len(group), -1)
    short, long = sorted(matrix.shape)

    def rule(s):
        for rank in range(short):
            ratio = (short - rank) / (long - rank if plugin.estimator == "exp2" else long)
            if (s[rank] ** 2 - s[-1] ** 2) / (4 * np.sqrt(ratio)) < np.mean(s[rank:] ** 2):
                return s * (np.arange(short) < rank)
        return s

    return with_values(matrix, rule).reshape(group.shape)


def weighted_svd(group, plugin):
    matrix = group.reshape(len(group), -1)
    weights = 1 / np.sqrt(1 + np.maximum(((matrix - matrix[0]) ** 2).mean(axis=1) - 2, 0) / plugin.bandwidth)
    weights = np.maximum(weights, 0.5)
    mean = np.average(matrix, axis=0, weights=weights**2)
    second, fourth = np.sum(weights**2), np.sum(weights**4)
    threshold = plugin.strength * (np.sqrt(second) + np.sqrt(matrix.shape[1] * fourth / second)) ** 2
    return (truncated((matrix - mean) * weights[:, None], threshold) / weights[:, None] + mean).reshape(group.shape)


@on_centred
def rsvd(group, plugin):
    matrix = group.reshape(len(group), -1).T
    sketch = np.random.default_rng(plugin.seed).standard_normal((plugin.sketch_size, len(group)), np.float32).T
    basis = np.linalg.qr(matrix @ sketch)[0]
    for _ in range(plugin.power_iterations):
        basis = np.linalg.qr(matrix @ np.linalg.qr(matrix.T @ basis)[0])[0]
    return (basis @ truncated(basis.T @ matrix, plugin.strength * edge(*matrix.shape))).T


def pivots(matrix, count):
    chosen, rest = [], matrix.copy()
    for _ in range(count):
        chosen.append(np.argmax((rest**2).sum(axis=1)))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest -= np.outer(rest @ direction, direction)
    return chosen


@on_centred
def cur(group, plugin):
    matrix = group.reshape(len(group), -1)
    rows, columns = matrix[pivots(matrix, plugin.size)], matrix[:, pivots(matrix.T, plugin.size)]
    link = np.linalg.pinv(columns) @ matrix @ np.linalg.pinv(rows)
    return truncated(columns @ link @ rows, plugin.strength * edge(*matrix.shape))


def rpca(group, plugin):
    matrix = group.reshape(len(group), -1)
    threshold = np.sqrt(plugin.strength * edge(*matrix.shape))
    low_rank = matrix.mean(axis=0)
    for _ in range(plugin.iterations):
        rest = matrix - low_rank
        sparse = np.sign(rest) * np.maximum(np.abs(rest) - plugin.sparsity * threshold / np.sqrt(max(matrix.shape)), 0)
        mean = (matrix - sparse).mean(axis=0)
        low_rank = mean + with_values(matrix - sparse - mean, lambda s: np.maximum(s - threshold, 0))
    return low_rank.reshape(group.shape)


@on_centred
def tsvd(group, plugin):
    spectra = np.fft.fft(group.reshape(*group.shape[:2], -1), axis=1, norm="ortho").transpose(1, 0, 2)
    kept = [truncated(matrix, plugin.strength * edge(*matrix.shape)) for matrix in spectra]
    return np.fft.ifft(np.stack(kept, axis=1), axis=1, norm="ortho").real


def slice_svd(group, plugin):
    slices = group.reshape(-1, *group.shape[-2:])
    threshold = plugin.strength * optimal_threshold(*sorted(group.shape[-2:]))
    return np.reshape([s.mean(axis=0) + truncated(s - s.mean(axis=0), threshold) for s in slices], group.shape)


def mode_svd(tensor, mode):
    return np.linalg.svd(np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1), full_matrices=False)[:2]


def times(tensor, factors):
    for mode, factor in factors.items():
        tensor = np.moveaxis(np.tensordot(factor, tensor, (1, mode)), 0, mode)
    return tensor


@on_centred
def hosvd(group, plugin):
    bases = {mode: mode_svd(group, mode)[0] for mode in range(group.ndim)}
    core = times(group, {mode: basis.T for mode, basis in bases.items()})
    return times(core * (np.abs(core) > np.sqrt(2 * plugin.strength * np.log(group.size))), bases)


def tucker(group, plugin, modes):
    projections, ranks = {}, {}
    for mode in modes:
        basis, values = mode_svd(group, mode)
        ranks[mode] = np.sum(values**2 > plugin.strength * edge(len(basis), group.size / len(basis)))
        projections[mode] = basis[:, : ranks[mode]] @ basis[:, : ranks[mode]].T
    for mode in list(modes) * plugin.iterations:
        del projections[mode]
        basis = mode_svd(times(group, projections), mode)[0][:, : ranks[mode]]
        projections[mode] = basis @ basis.T
    return times(group, projections)


@on_centred
def hooi(group, plugin):
    return tucker(group, plugin, range(group.ndim))


@on_centred
def glram(group, plugin):
    return tucker(group, plugin, range(1, group.ndim))


@on_centred
def tensor_train(group, plugin):
    remainder, chain = np.moveaxis(group, 0, -1).reshape(1, -1), np.ones((1, 1))
    for length in group.shape[1:]:
        matrix = remainder.reshape(len(remainder) * length, -1)
        left, values, _ = np.linalg.svd(matrix, full_matrices=False)
        core = left[:, values**2 > plugin.strength * edge(*matrix.shape)]
        if not core.size:
            return np.zeros_like(group)
        chain = (chain @ core.reshape(len(remainder), -1)).reshape(-1, core.shape[1])
        remainder = core.T @ matrix
    return (chain @ remainder).T


def solve_by_definition(plugin, group):
    return globals()[plugin.name.replace("-", "_")](group.astype(float), plugin)

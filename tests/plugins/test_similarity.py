"""Each measure against a search by brute force."""

import dataclasses

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.metrics import psnr
from lrframe.plugin import Search, box_offsets
from lrframe_plugins.similarity import BlockMatching, Euclidean, Kmeans, Knn, Semantic, WeightedEuclidean, WeightedPatch
from tests.support import one_stage


@pytest.fixture(params=[((40, 60), (5, 5), (9, 11)), ((16, 18, 20), (3, 4, 4), (2, 3, 3))], ids=["2-D", "3-D"])
def search(request):
    shape, patch, radius = request.param
    corners = box_offsets(tuple(np.subtract(shape, patch) + 1), shape)
    return Search(phantoms.with_noise(phantoms.head(shape) / 20, 1), corners[::13].copy(), patch, radius)


def each_group(similarity, search, image=None):
    """Yield which candidates were chosen, their differences from the reference, and the reference."""
    flat = (search.guide if image is None else image).ravel().astype(float)
    for group, candidates in zip(similarity.match(search), search.candidates(), strict=True):
        gaps = flat[candidates[:, None] + search.patch_offsets] - flat[group[0] + search.patch_offsets]
        yield np.isin(candidates, group), gaps, group[0]


def assert_nearest(chosen, distances):
    assert chosen.all() or distances[chosen].max() <= distances[~chosen].min() * (1 + 1e-5)


def gaussian_weights(search, reference):
    places = (np.indices(search.patch_shape).reshape(search.guide.ndim, -1).T + 0.5) / search.patch_shape - 0.5
    return np.exp(-(places**2).sum(axis=1) / (2 * 0.35**2))


def gradient_weights(search, reference):
    gradient = np.linalg.norm(np.gradient(search.guide), axis=0).ravel()[reference + search.patch_offsets]
    return (0.3 + 0.7 * gradient / gradient.max()) ** 2


@pytest.mark.parametrize(
    ("kind", "power", "weights"),
    [
        (Knn, 2, None),
        (BlockMatching, 1, None),
        (WeightedEuclidean, 2, gaussian_weights),
        (WeightedPatch, 2, gradient_weights),
    ],
)
def test_the_nearest_are_chosen(search, kind, power, weights):
    for chosen, gaps, reference in each_group(kind(group_size=21), search):
        assert chosen.sum() == 21
        assert_nearest(chosen, (np.abs(gaps) ** power * (weights(search, reference) if weights else 1)).sum(axis=1))


@pytest.mark.parametrize("thinning", [2, 4])
def test_thinning_compares_a_lattice_of_the_voxels(search, thinning):
    z, y, x = np.indices((1, *search.patch_shape)[-3:]).reshape(3, -1)
    is_compared = (z + y + x) % 2 == 0 if thinning == 2 else ((z - y) % 2 == 0) & ((y - x) % 2 == 0)
    for chosen, gaps, _ in each_group(Knn(group_size=21, thinning=thinning), search):
        assert chosen.sum() == 21
        assert_nearest(chosen, (gaps[:, is_compared] ** 2).sum(axis=1))


def test_small_patches_are_compared_whole(search):
    small = dataclasses.replace(search, patch_shape=(2,) * search.guide.ndim)
    np.testing.assert_array_equal(Knn(thinning=4).match(small), Knn().match(small))


def test_ties_still_fill_the_group(search):
    coarse = dataclasses.replace(search, guide=np.round(search.guide / 6))
    for chosen, gaps, _ in each_group(Knn(group_size=21), coarse):
        assert chosen.sum() == 21
        assert_nearest(chosen, (gaps**2).sum(axis=1))


def test_euclidean_takes_all_within_its_threshold_and_few_more(search):
    sizes = set()
    for chosen, gaps, _ in each_group(Euclidean(threshold=6, group_size=1000), search):
        within = (gaps**2).mean(axis=1) <= 6
        assert chosen[within].all()
        assert chosen.sum() < within.sum() + 16
        sizes.add(chosen.sum())
    assert len(sizes) > 1


def test_kmeans_groups_come_from_one_cluster_and_clusters_are_tight(search):
    kmeans = Kmeans(clusters=6, group_size=16)
    labels = kmeans.cluster(search).ravel()
    for group, candidates in zip(kmeans.match(search), search.candidates(), strict=True):
        available = np.sum(labels[candidates] == labels[group[0]])
        assert np.sum(labels[group] == labels[group[0]]) == min(16, available)
    corners = box_offsets(search.corner_shape, search.guide.shape)
    patches = search.guide.ravel()[corners[:, None] + search.patch_offsets]
    centres = np.array([patches[labels[corners] == label].mean(axis=0) for label in np.unique(labels[corners])])
    closest = ((patches[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert np.mean(closest == labels[corners]) > 0.85


def test_semantic_ranks_by_value_among_overlapping_labels(search):
    labels = np.digitize(phantoms.head(search.guide.shape), [30, 80, 140]).astype(np.float32)
    search = dataclasses.replace(search, features=labels[None])
    semantic = Semantic(min_overlap=0.45, group_size=16)
    pairs = zip(each_group(semantic, search), each_group(semantic, search, labels), strict=True)
    for (chosen, gaps, _), (_, label_gaps, _) in pairs:
        intersection = (label_gaps == 0).sum(axis=1)
        overlapping = intersection / (2 * label_gaps.shape[1] - intersection) >= 0.45
        assert chosen[overlapping].sum() == min(16, overlapping.sum())
        assert_nearest(chosen[overlapping], (gaps[overlapping] ** 2).sum(axis=1))


def test_a_whole_image_search_finds_distant_copies():
    clean = np.tile(np.random.default_rng(0).uniform(0, 100, (24, 24)).astype(np.float32), (5, 5))
    noisy = phantoms.with_noise(clean, 10)
    near, far = (
        psnr(
            clean, lrframe.denoise(noisy, pipeline=one_stage(None, Knn(group_size=16, search_radius=r)), sigma=10).data
        )
        for r in (10, "image")
    )
    assert far > near + 6
    with pytest.raises(lrframe.InputError, match="candidates"):
        lrframe.denoise(np.ones((2000, 2000)), pipeline=one_stage(None, Knn(search_radius="image")))


@pytest.mark.parametrize("kind", [Knn, Euclidean, WeightedEuclidean, BlockMatching, WeightedPatch, Kmeans])
def test_a_clean_guide_of_other_contrast_helps(kind):
    clean = phantoms.head((128, 128))
    noisy, pipeline = phantoms.with_noise(clean, 60), one_stage(None, kind())
    alone, guided = (lrframe.denoise(noisy, pipeline=pipeline, sigma=60, guide=g).data for g in (None, 5 - clean / 50))
    assert psnr(clean, guided) > psnr(clean, alone) + 0.1


def test_labels_come_from_a_file_and_must_be_used(command):
    clean = phantoms.head((96, 96))
    np.save("in.npy", phantoms.with_noise(clean, 30))
    np.save("labels.npy", np.digitize(clean, [30, 80, 140]) * 1000)
    assert "no stage uses the labels" in command("denoise", "in.npy", "out.npy", "--labels", "labels.npy").stderr
    words = ["denoise", "in.npy", "out.npy", "--set", "similarity=semantic"]
    assert "needs a label image" in command(*words).stderr
    assert command(*words, "--labels", "labels.npy").exit_code == 0
    assert psnr(clean, np.load("out.npy")) > psnr(clean, np.load("in.npy")) + 5

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from lrframe import InputError
from lrframe.tensor import DSCLDA, EMPCA, MPCA, BestRankClassifier, SupportTensorMachine
from tests.support import data_file


@pytest.fixture(scope="module")
def faces():
    with np.load(data_file("classes/orl_faces.npz")) as file:
        return file["images"], file["labels"]


def marked_pictures(count=90, seed=0):
    """Return noise in which each of three classes has a pattern of rank one."""
    rng = np.random.default_rng(seed)
    patterns = np.einsum("ci,cj->cij", rng.standard_normal((3, 14)), rng.standard_normal((3, 12)))
    labels = np.arange(count) % 3
    return 0.6 * patterns[labels] + rng.standard_normal((count, 14, 12)), labels


@parametrize_with_checks([MPCA(), EMPCA(), SupportTensorMachine(), BestRankClassifier(), DSCLDA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_mpca_of_vectors_is_pca():
    samples = marked_pictures()[0].reshape(90, -1)
    ours, theirs = MPCA(5).fit_transform(samples), PCA(5, svd_solver="full").fit_transform(samples)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), atol=1e-8)


@pytest.mark.parametrize("ranks", [(10, 10), (30, 20)])
def test_empca_reserves_as_much_as_mpca(faces, ranks):
    exact, quick = MPCA(ranks).fit(faces[0]), EMPCA(ranks).fit(faces[0])
    rebuilt = quick.inverse_transform(quick.transform(faces[0]))
    assert quick.reserved_rate_ == pytest.approx(
        1 - np.linalg.norm(rebuilt - faces[0]) / np.linalg.norm(faces[0]), abs=1e-4
    )
    assert quick.reserved_rate(faces[0]) > exact.reserved_rate_ - 0.005


def test_ranks_follow_the_variance_to_keep():
    samples = marked_pictures()[0]
    centred = samples - samples.mean(axis=0)
    shares = np.cumsum(np.linalg.eigvalsh(np.einsum("nij,nkj->ik", centred, centred))[::-1]) / np.square(centred).sum()
    assert MPCA(variance=0.7).fit(samples).ranks_[0] == 1 + np.argmax(shares >= 0.7)


def test_samples_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"were \(14, 12\) in fit"):
        MPCA(2).fit(marked_pictures()[0]).transform(np.ones((3, 14, 11)))


def test_a_grid_search_finds_enough_ranks():
    search = GridSearchCV(make_pipeline(EMPCA(), SVC()), {"empca__ranks": [(1, 1), (3, 3)]}, cv=3).fit(
        *marked_pictures()
    )
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("classifier", [SupportTensorMachine(), BestRankClassifier()])
def test_tensor_classifiers_learn_low_rank_patterns(classifier):
    assert cross_val_score(classifier, *marked_pictures(), cv=3).mean() > 0.93


def test_a_tensor_machine_has_weights_of_its_rank():
    assert {np.linalg.matrix_rank(one) for one in SupportTensorMachine(2).fit(*marked_pictures()).coef_} == {2}


@pytest.mark.parametrize("seed", range(5))
def test_dsclda_meets_both_constraints_and_its_objective_falls(seed):
    pictures, labels = marked_pictures(seed=seed)
    samples = pictures.reshape(90, -1) @ np.random.default_rng(seed).standard_normal((168, 60))
    fitted = DSCLDA(4, 12).fit(samples, labels)
    rows = fitted.components_
    assert rows.shape == (4, 60)
    assert np.count_nonzero(rows.any(axis=0)) <= 12
    np.testing.assert_allclose(rows @ rows.T, np.eye(4), atol=1e-10)
    assert (np.diff(fitted.objective_) < 0).all()
    projected = fitted.transform(samples)
    means = np.array([projected[labels == label].mean(axis=0) for label in range(3)])[labels]
    assert fitted.objective_[-1] == pytest.approx((np.square(projected - means).sum() - np.square(means).sum()) / 90)


def test_dsclda_finds_the_features_that_matter_however_the_nodes_run():
    distributed = pytest.importorskip("distributed")
    labels, samples = np.arange(200) % 4, np.random.default_rng(0).standard_normal((200, 40))
    samples[:, [3, 17, 30]] += 3 * np.eye(4)[labels, :3]
    alone = DSCLDA(3, 3, n_nodes=1).fit(samples, labels)
    assert alone.support_.tolist() == [3, 17, 30]
    with distributed.Client(processes=False, dashboard_address=None), joblib.parallel_config(backend="dask"):
        spread = DSCLDA(3, 3, n_nodes=7, n_jobs=2).fit(samples, labels)
    np.testing.assert_allclose(spread.components_, alone.components_, atol=1e-9)


def test_faces_are_told_apart_as_in_the_papers(faces):
    images, labels = faces
    assert cross_val_score(make_pipeline(EMPCA(10), SVC(C=10)), images, labels).mean() >= 0.96
    reduced = PCA(0.95).fit_transform(images.reshape(400, -1))
    assert cross_val_score(make_pipeline(DSCLDA(), KNeighborsClassifier(1)), reduced, labels).mean() >= 0.97


def test_a_suite_of_classes_reports_each_method_and_its_floors(command, tmp_path):
    images, labels = marked_pictures()
    np.savez("set.npz", images=images, labels=labels)
    suite = '[[classes]]\npath = "set.npz"\nsplits = 2\nranks = 3\nfloors = {{ "{}" = {} }}\n'
    (tmp_path / "mine.toml").write_text(suite.format("empca + svm", 0.9))
    assert command("validate", "mine.toml", "--output", "a").exit_code == 0
    assert len((tmp_path / "a" / "mine.csv").read_text().splitlines()) == 21
    (tmp_path / "mine.toml").write_text(suite.format("empca + svm", 1.1))
    assert command("validate", "mine.toml", "--output", "b").exit_code == 1
    (tmp_path / "mine.toml").write_text(suite.format("empca+svm", 0.9))
    assert "'empca + svm'" in command("validate", "mine.toml", "--output", "c").output

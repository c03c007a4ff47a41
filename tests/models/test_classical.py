"""What skl2onnx and onnxmltools make of fitted models, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import vmx
from support import assert_same, floats, integers

pytestmark = pytest.mark.filterwarnings("ignore")

X = floats(400, 6)
TARGETS = {
    "number": X[:, 0] * X[:, 1] + X[:, 2],
    "numbers": X[:, :3] * X[:, 3:],
    "two": np.where(X[:, 0] + X[:, 1] ** 2 > 0.5, "yes", "no"),
    "flag": (X[:, 0] + X[:, 1] ** 2 > 0.5).astype(int),
    "four": np.argmax(X[:, :4], 1),
    "none": None,
}
NEW = floats(300, 6, seed=1)


def assert_agree(model, *all_feeds):
    """Returns the kernels that ran."""
    source = model.SerializeToString()
    ours, theirs = vmx.InferenceSession(source), onnxruntime.InferenceSession(source)
    for listed in ("get_inputs", "get_outputs"):
        got, want = ([(each.name, each.type) for each in getattr(session, listed)()] for session in (ours, theirs))
        assert got == want
    for feeds in all_feeds:
        for got, want in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            if isinstance(want, list):
                assert [set(row) for row in got] == [set(row) for row in want]
                got, want = (np.array([[row[key] for key in sorted(row)] for row in rows]) for rows in (got, want))
            assert_same([got], [want])
    launches = []
    for feeds in all_feeds:
        ours._model.run(feeds, profile=launches)
    return {kernel.rpartition("_")[0] for kernel, *_ in launches}


def estimator(path, **settings):
    import importlib

    module, _, name = path.rpartition(".")
    made = getattr(importlib.import_module(f"sklearn.{module}"), name)(**settings)
    return made.set_params(random_state=0) if "random_state" in made.get_params() else made


# An odd number of trees leaves no ties between two classes, which the order of a float32 sum would decide.
@pytest.mark.parametrize(
    ("path", "settings", "targets"),
    [
        ("ensemble.RandomForestClassifier", {"n_estimators": 91, "min_samples_leaf": 3}, ["two", "four"]),
        ("ensemble.RandomForestRegressor", {"n_estimators": 7}, ["number", "numbers"]),
        ("ensemble.GradientBoostingClassifier", {"n_estimators": 23}, ["two", "four"]),
        ("ensemble.AdaBoostClassifier", {"n_estimators": 4}, ["four"]),
        ("ensemble.IsolationForest", {"n_estimators": 3}, ["none"]),
        ("tree.DecisionTreeClassifier", {}, ["flag"]),
        ("linear_model.LogisticRegression", {}, ["two", "four"]),
        ("linear_model.Ridge", {}, ["number", "numbers"]),
        ("svm.LinearSVC", {}, ["two"]),
        ("svm.SVC", {}, ["two", "four"]),
        ("svm.SVC", {"probability": True, "kernel": "poly"}, ["two", "four"]),
        ("svm.SVR", {"kernel": "sigmoid"}, ["number"]),
        ("svm.OneClassSVM", {}, ["none"]),
        ("naive_bayes.GaussianNB", {}, ["two"]),
        ("neighbors.KNeighborsClassifier", {}, ["two"]),
        ("neural_network.MLPClassifier", {"max_iter": 5}, ["four"]),
        ("cluster.KMeans", {}, ["none"]),
        ("preprocessing.KBinsDiscretizer", {"encode": "onehot-dense"}, ["none"]),
    ],
)
def test_scikit_learn(path, settings, targets):
    from skl2onnx import to_onnx

    for target in targets:
        model = to_onnx(
            estimator(path, **settings).fit(X, TARGETS[target]), X[:1], target_opset={"": 18, "ai.onnx.ml": 3}
        )
        kernels = assert_agree(model, {"X": NEW}, {"X": NEW[:1]})
        assert ("forest" in kernels) == path.startswith(("ensemble", "tree"))


def test_a_pipeline_of_numbers_and_categories():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline

    def table(numbers, towns):
        numbers = np.where(numbers > 1.5, np.nan, numbers)[:, :2]
        return {"numbers": numbers, "towns": np.array(towns, object)[integers(0, len(towns), len(numbers), 2)]}

    columns = make_column_transformer(
        (make_pipeline(estimator("impute.SimpleImputer"), estimator("preprocessing.StandardScaler")), [0, 1]),
        (estimator("preprocessing.OneHotEncoder", handle_unknown="ignore"), [2]),
        (estimator("preprocessing.OrdinalEncoder", handle_unknown="use_encoded_value", unknown_value=-1), [3]),
    )
    pipeline = make_pipeline(columns, estimator("linear_model.LogisticRegression"))
    pipeline.fit(np.hstack(list(table(X, ["Köln", "Oslo", "東京"]).values())), TARGETS["two"])
    model = to_onnx(
        pipeline, initial_types=[("numbers", FloatTensorType([None, 2])), ("towns", StringTensorType([None, 2]))]
    )
    feeds = table(NEW, ["Köln", "Lima", "東京", ""])
    assert_agree(model, feeds, feeds | {"towns": feeds["towns"].astype(str)})


def test_a_dict_of_features():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(
        estimator("feature_extraction.DictVectorizer", sparse=False), estimator("linear_model.Ridge")
    )
    pipeline.fit([dict(zip("abcdef", row, strict=True)) for row in X], TARGETS["number"])
    model = to_onnx(pipeline, initial_types=[("row", DictionaryType(StringTensorType([1]), FloatTensorType([1])))])
    assert_agree(model, {"row": {"c": 2.0, "unknown": 1.0, "a": -1.0}})


@pytest.mark.parametrize("target", ["number", "flag", "four"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.usefixtures("every_level")
def test_boosted_trees_with_missing_values(library, target):
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    def with_gaps(x):
        return np.where(x > 1.3, np.nan, np.hstack([x[:, :5], np.floor(np.abs(x[:, :1]) * 4) % 2]))

    role = "Regressor" if target == "number" else "Classifier"
    if library == "lightgbm":
        fitted = getattr(lightgbm, f"LGBM{role}")(n_estimators=45, num_leaves=15, verbose=-1, n_jobs=1)
        fitted.fit(with_gaps(X), TARGETS[target], categorical_feature=[5])
    else:
        fitted = getattr(xgboost, f"XGB{role}")(n_estimators=45, max_depth=4, n_jobs=1).fit(
            with_gaps(X), TARGETS[target]
        )
    model = getattr(onnxmltools, f"convert_{library}")(fitted, initial_types=[("X", FloatTensorType([None, 6]))])
    assert {"forest", "forest_sweeping"} <= assert_agree(model, {"X": with_gaps(NEW)}, {"X": NEW[:1]})


def test_text_processing_is_refused_by_name():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    fitted = estimator("feature_extraction.text.TfidfVectorizer").fit(["one two", "two three"])
    with pytest.raises(vmx.UnsupportedError, match=r"(?s)TfIdfVectorizer"):
        vmx.load(to_onnx(fitted, initial_types=[("text", StringTensorType([None, 1]))]))

"""Not only faces: a clinic asks a server's scikit-learn model about a biopsy, and neither sees the other's.

The data is the Wisconsin diagnostic set (Wolberg, Street and Mangasarian) that scikit-learn ships.
"""

import argparse
import asyncio
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import deadpan

CLASSIFIERS = {
    "logistic regression": LogisticRegression(),
    "linear SVM": SVC(kernel="linear"),
    "RBF SVM": SVC(),
    "5 neighbours": KNeighborsClassifier(),
}
PRIVATE_QUERIES = 8


def biopsies() -> deadpan.Dataset:
    """Return the measurements of each biopsy, labelled malignant or benign."""
    data: Any = load_breast_cancer()
    return deadpan.Dataset(data.data, data.target_names[data.target])


async def main(data: deadpan.Dataset, suite: str) -> None:
    """Fit each classifier with scikit-learn, convert it, and query it privately."""
    if data.labels is None or np.ndim(data.inputs[0]) != 1:
        raise deadpan.UsageError("this needs a table of numbers with a column of labels")
    x_train, x_test, y_train, y_test = train_test_split(data.inputs, data.labels, random_state=0)
    queries = x_test[:PRIVATE_QUERIES]
    print(
        f"Trained on {len(x_train)} rows and tested on {len(x_test)}, {len(queries)} of them under {suite}."
    )
    print(f"\n{'':20}{'scikit-learn':>14}{'integer plan':>14}{'private = plan':>16}{'ms a query':>12}")

    for name, classifier in CLASSIFIERS.items():
        pipeline = make_pipeline(StandardScaler(), classifier).fit(x_train, y_train)
        model = deadpan.from_sklearn(pipeline, x_train)
        async with deadpan.local(model, suite=suite) as client:
            results = [await client.classify(row) for row in queries]

        sklearn_accuracy = pipeline.score(x_test, y_test)
        plain_labels = np.array([model.predict(row) for row in x_test])
        plan_accuracy = np.mean(plain_labels == y_test)
        private_labels = np.array([result.label for result in results])
        equal = np.count_nonzero(private_labels == plain_labels[: len(queries)])
        agreement = f"{equal} of {len(queries)}"
        milliseconds = 1000 * np.median([result.seconds for result in results])
        print(f"{name:20}{sklearn_accuracy:14.1%}{plan_accuracy:14.1%}{agreement:>16}{milliseconds:12.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a CSV of numbers and a label; the biopsies by default")
    parser.add_argument("--suite", default="ot", choices=["hybrid", "ot"])
    arguments = parser.parse_args()
    try:
        data = deadpan.read_dataset(arguments.data) if arguments.data else biopsies()
        asyncio.run(main(data, arguments.suite))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")

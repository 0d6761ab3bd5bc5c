"""Converting fitted scikit-learn estimators to models, and deadpan's own transformers for scikit-learn.

A row passes through these forms on its way from a client to the estimator:

1. *Codes* have one number for each column: its value, NaN, or the position of its category (`samples.py`).
2. *Values* are the numbers, with flags in place of missing values and categories (`data/coding.py`).
3. *Levels* are the values rounded to the integers that the client sends (`quantizer.py`, `grid.py`).
4. *Features* are what the pipeline's last step takes, an affine map of the values (`preprocessing.py`).

Each of the `families/` writes the last step as ever more precise functions of the levels (`candidate.py`),
and `refinement.py` takes the first that agrees with the estimator.
"""

"""From a label table to patients, classes and folds."""

# The default recipe with fewer folds, for the demo's few generated slides.
cv:
  folds: 4

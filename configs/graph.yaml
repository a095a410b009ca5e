# The default of raygleason 0.1.0: a sample of patches by blue ratio, and one score for each slide from a graph network.
labels:
  level: slide
tiling:
  mpp: 0.5
  min_tissue: 0.7
  pad: false
selection:
  top_fraction: 0.25
  max_patches: 1000
robustness:
  smoothing: 0
  fill_glass: false
  views: false
encoder:
  layer: 4
model:
  kind: graph

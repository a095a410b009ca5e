# Jiang et al. 2021, 3+4 against 4+3. docs/method.md gives our reading where the paper is silent.
task: gs7
labels:
  level: slide
tiling:
  mpp: 0.25
  min_tissue: 0.7
  pad: false
selection:
  top_fraction: 0.1
  min_patches: 1
  max_patches: 1000
  exhaustive: true
  score_shrink: 1
robustness:
  smoothing: 0
  fill_glass: false
  views: false
encoder:
  layer: 4
finetune:
  epochs: 20
graph:
  standardise: false
  components: 32
  edges: threshold
  metric: mahalanobis
model:
  kind: graph
  max_clusters: 2000
  balance_clusters: false
  size_invariant: false
  dropout: 0.0
  skip_weight: 0.0
train:
  epochs: 1000
  all_grades: false
  members: 1
  stopping: best
cv:
  paper_protocol: true

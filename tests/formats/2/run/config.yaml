seed: 0
task: gs7
slides:
  mpp: null
  frozen_sections: false
  scene: null
  tiles: null
  tile_names: null
  stall_seconds: 300.0
  cache_gb: 20.0
labels:
  slide: null
  patient: null
  site: null
  gleason: null
  primary: null
  secondary: null
  isup: null
  mpp: null
  fold: null
  split: null
  sheet: null
  ids_per_site: false
  codes: {}
  classes: null
  level: auto
tiling:
  mpp: 1.0
  size: 256
  min_tissue: 0.25
  pad: true
selection:
  top_fraction: 1.0
  min_patches: 256
  max_patches: null
  exhaustive: false
  score_shrink: 8
colour:
  normalise: true
  mean:
  - 3.82
  - -0.09
  - 0.019
  std:
  - 0.2
  - 0.054
  - 0.013
encoder:
  name: resnet34
  weights: null
  revision: 1b7b21cca82ff974d341713f777bf740c2db38c4
  options: {}
  layer: 3
  precision: fp32
  mean: null
  std: null
  size: null
  pooling: null
  recipe_version: 2
finetune:
  epochs: 0
  warmup_epochs: 2
  batch_size: 32
  learning_rate: 0.001
  validation_fraction: 0.2
  max_patches: 1000
graph:
  standardise: true
  components: 64
  edges: auto
  metric: mahalanobis
  threshold: 0.4
  neighbours: 3
patterns:
  width: 16
  neighbour_weight: 0.75
  penalty: 0.04
pooled:
  estimator: ridge
model:
  kind: patterns
  layers: 3
  width: 64
  diffpool: true
  cluster_fraction: 0.2
  max_clusters: 8
  balance_clusters: true
  size_invariant: true
  dropout: 0.3
  skip_weight: 0.5
train:
  epochs: 30
  all_grades: true
  members: 5
  batch_size: 20
  learning_rate: 0.001
  weight_decay: 0.0
  stopping: last
cv:
  folds: 2
  repeats: 1
  seed: null
  test_share: null
  test_sites: []
  inner_folds: 5
  group_by: patient
  bootstrap: 100
  baselines: true
  paper_protocol: false
threshold:
  sensitivity: null
  specificity: null
cluster:
  cpus: null
  gpus: null
  folds_per_gpu: 4
  checkpoint_seconds: 30.0

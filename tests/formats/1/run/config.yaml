seed: 0
task: gs7
slides:
  mpp: null
  frozen_sections: false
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
  sheet: null
tiling:
  mpp: 0.5
  size: 256
  min_tissue: 0.7
selection:
  top_fraction: 0.25
  min_patches: 256
  max_patches: 1000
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
  revision: null
  options: {}
  precision: auto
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
  edges: knn
  metric: mahalanobis
  threshold: 0.4
  neighbours: 3
model:
  layers: 3
  width: 8
  diffpool: true
  cluster_fraction: 0.2
  max_clusters: 8
  balance_clusters: true
  size_invariant: true
  dropout: 0.3
  skip_weight: 0.5
train:
  epochs: 5
  batch_size: 20
  learning_rate: 0.001
  weight_decay: 0.0
  all_grades: true
  members: 2
  stopping: last
cv:
  folds: 2
  inner_folds: 5
  group_by: patient
  bootstrap: 100
  baselines: true
  paper_protocol: false
cluster:
  cpus: null
  gpus: null
  folds_per_gpu: 4
  checkpoint_seconds: 30.0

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
  mpp: 0.25
  size: 32
  min_tissue: 0.7
selection:
  top_fraction: 0.1
  min_patches: 1
  max_patches: 6
  exhaustive: true
  score_shrink: 1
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
  precision: fp32
finetune:
  epochs: 0
  warmup_epochs: 2
  batch_size: 32
  learning_rate: 0.001
  validation_fraction: 0.2
  max_patches: 1000
graph:
  standardise: false
  components: 4
  edges: threshold
  metric: mahalanobis
  threshold: 0.4
  neighbours: 3
model:
  layers: 3
  width: 8
  diffpool: true
  cluster_fraction: 0.2
  max_clusters: 2000
  balance_clusters: false
  size_invariant: false
  dropout: 0.0
  skip_weight: 0.0
train:
  epochs: 3
  batch_size: 20
  learning_rate: 0.001
  weight_decay: 0.0
  all_grades: false
  members: 1
  stopping: best
cv:
  folds: 2
  inner_folds: 5
  group_by: patient
  bootstrap: 100
  baselines: false
  paper_protocol: true
cluster:
  cpus: null
  gpus: null
  folds_per_gpu: 4
  checkpoint_seconds: 30.0

# Every setting, at its default. Another config needs only the keys that it changes.
seed: 0                      # patch sampling and weights; also the folds, unless cv.seed is set
task: gs7                    # gs7, low-high, isup, cancer, significant, or column:NAME
slides:
  mpp: null                  # µm per pixel for slides with no believable scale (--mpp)
  frozen_sections: false     # use TCGA's TS, BS and MS slides
  scene: null                # which scene of a file that has several, from 0
  tiles: null                # true: the images are tiles cut from slides; false: each is a slide, whatever its name
  tile_names: null           # a regular expression with the groups id, x and y, where tiles' names are not recognised
  stall_seconds: 300         # a decoder that makes no progress for this long has hung
  cache_gb: 20               # the largest remote slide that a reader may copy to its disk
labels:                      # column names, where they are not recognised by meaning
  slide: null
  patient: null
  site: null
  gleason: null
  primary: null
  secondary: null
  isup: null
  mpp: null
  fold: null                 # your own folds
  split: null                # train and test rows, for a fixed test set
  sheet: null                # the sheet of an xlsx file
  ids_per_site: false        # each site numbers its own patients
  codes: {}                  # what a table's own codes mean, as in {0: benign, 1: 3, 2: 4, 3: 5}
  classes: null              # for column:NAME, the values to learn, with the positive one last; null is all
  level: auto                # whose a label is: the slide's or the patient's; auto is his if his slides never differ
tiling:
  mpp: auto                  # µm per pixel of a patch; auto is a pathology model's own, or else 1.0
  size: auto                 # pixels a side; auto is a pathology model's own, or else 256
  min_tissue: 0.25           # the share of a patch that must be tissue
  pad: true                  # also take patches that reach past the image's edge, filled with white
selection:
  top_fraction: 1.0          # patches are drawn from this top share by blue ratio; 1 is all the tissue
  min_patches: 256           # the share grows to hold this many, where the slide has them
  max_patches: null          # from each slide; null is no cap
  exhaustive: false          # score every tissue patch in full, not a random sample
  score_shrink: 8            # score a sample shrunk 1, 2, 4 or 8 times
colour:
  normalise: auto            # Reinhard transfer, for each patch; auto is false for a pathology model, or else true
  mean: [3.82, -0.09, 0.019] # the template, in lαβ
  std: [0.2, 0.054, 0.013]
robustness:                  # keeps the scanner, the stain and the glass out of the grade
  smoothing: auto            # a Gaussian blur's deviation in pixels; auto is 0 for a pathology model, or else 0.7
  fill_glass: true           # cover a patch's glass with its own tissue, and weight the patch by its tissue
  views: true                # also embed changed views of a few patches, so that the model can ignore such changes
encoder:
  name: resnet34             # a short name such as uni, a timm name, owner/name on Hugging Face, or a folder
  weights: null              # a local file or folder, in place of the download
  revision: null             # a Hugging Face revision; a run records the one it used
  options: {}                # arguments for timm.create_model, or for a transformers config
  layer: 3                   # the stage of resnet18, resnet34 or resnet50 that is pooled; 4 is the last
  precision: auto            # a pathology model's own, or else bfloat16 where the hardware has it; fp32; or int8
  mean: null                 # of red, green and blue, from 0 to 1; null is the model's own, as for the next three
  std: null
  size: null                 # pixels a side of the network's input
  pooling: null              # token, mean, token+mean or pooled
  recipe_version: 2          # 1 loads the model as raygleason 0.1.0 did, for the runs that it saved
finetune:
  epochs: 0                  # 0 is off
  warmup_epochs: 2
  batch_size: 32
  learning_rate: 0.001
  validation_fraction: 0.2   # of the tuning patients
  max_patches: 1000          # from each slide
graph:
  standardise: true          # give each feature unit variance before PCA
  components: 64             # 0 is no PCA
  edges: auto                # spatial or none; for model.kind=graph, also knn or threshold (the paper's)
  # The rest of this section is for model.kind=graph.
  metric: mahalanobis        # or euclidean
  threshold: 0.4             # times the slide's mean pair distance
  neighbours: 3              # for knn and spatial
patterns:
  width: 16                  # hidden units; 0 is a linear model
  neighbour_weight: 0.75     # the weight of a patch's neighbourhood against its own
  penalty: 0.04              # L2, divided by the square root of the number of slides
pooled:
  estimator: ridge           # or logistic
model:
  kind: patterns             # pooled, attention, or graph: the paper's, which the rest of this section is for
  layers: 3
  width: 64
  diffpool: true
  cluster_fraction: 0.2      # of the training slides' median patch count
  max_clusters: 8
  balance_clusters: true     # a loss term that keeps all clusters in use
  size_invariant: true       # divide clusters by the slide's patch count
  dropout: 0.3
  skip_weight: 0.5           # the share of the score that comes from pooled features
train:
  epochs: 30                 # patterns takes more if that would be under 100 steps
  all_grades: true           # learn from slides outside the task's classes too
  members: 5                 # networks in each fold, each with an inner split of its own
  # The rest of this section is for model.kind=graph.
  batch_size: 20
  learning_rate: 0.001
  weight_decay: 0.0
  stopping: last             # or best: the epoch with the lowest loss on the inner split
cv:
  folds: 10
  repeats: 1                 # cross-validations, each with other folds; the metrics are their mean
  seed: null                 # of the folds; null follows seed
  test_share: null           # in place of folds, one test set of this share of the patients
  test_sites: []             # or of these sites, as in [HC, G9]
  inner_folds: 5
  group_by: patient          # or site
  bootstrap: 2000            # resamples for the intervals
  baselines: true
  paper_protocol: false      # also report each fold's best epoch on its test slides (model.kind=graph)
threshold:                   # for two classes, set one of these; with neither, the likelier class is predicted
  sensitivity: null
  specificity: null
cluster:
  cpus: null                 # use at most this many; an autoscaling cluster is asked for them
  gpus: null                 # the same; 0 keeps off the GPUs
  folds_per_gpu: 4
  checkpoint_seconds: 30

# What the two papers' protocols share: single gray slices with blood, tested on slices of the same patients.
# An overlay on train.json. Follow it with paper_scg_gcn.yaml or paper_csr_sam.yaml.
image_size: "@paper_size"  # What the network sees. Scores are always taken at paper_size.
crop_size: null  # Train on whole slices.
field_of_view_mm: 214.5  # That of CT-ICH.
steps_per_epoch: "$-(-len(@train#dataset) // @batch_size)"
val_interval: 1
learning_rate: 0.0001
subtypes: null
smote: false
gamma_correction: false
flip_and_warp: false  # Neither paper does.
model_input:
  pixel_mm: "$@field_of_view_mm / @image_size"
  slab_mm: 5.0
  windows: [[0, -20, 100]]
  value_range: [0, 1]
  clahe: null
thresholds#outline: 0.5
thresholds#crescent_mm: null  # The network's head alone tells subdural from epidural.
optimizer#_target_: torch.optim.Adam
optimizer#weight_decay: 0
lr_scheduler#base_lr: "@learning_rate"  # So the rate is constant.

slices:
  _target_: brainbleed.papers.load_slices
  cases: {_target_: brainbleed.prepare.datalist.load_cases, dataset_dir: "@dataset_dir", split: all, fold: -1}
  cache_dir: "@cache_dir"
  size: "@paper_size"
  field_of_view_mm: "@field_of_view_mm"
  window: "$@model_input['windows'][0][1:]"
  subtypes: "@subtypes"
slice_preprocessing:
  _target_: Compose
  transforms:
    - {_target_: Resized, keys: [image, label, subtype], spatial_size: ["@image_size", "@image_size"], mode: area}
    - "$@pipeline['equalization']"
split:
  _target_: brainbleed.papers.split_slices
  slices: "$list(map(@slice_preprocessing, @slices))"
  split_by: "@split_by"
  test_share: "@test_share"
  fold: "@fold"
  seed: "@seed"
balanced:
  _target_: brainbleed.papers.smote
  _disabled_: "$not @smote"
  data: "$@split['training']"
  keys: [image, label]
  class_key: class
  seed: "@seed"

train#preprocessing:
  _target_: Compose
  transforms:
    - {_target_: RandAdjustContrastd, _disabled_: "$not @gamma_correction", keys: image, prob: "$2 / 3", gamma: [0.7, 1.4]}
    - _target_: RandCropByPosNegLabeld
      _disabled_: "$not @crop_size"
      keys: [image, label, subtype]
      label_key: label
      image_key: image
      spatial_size: ["@crop_size", "@crop_size"]
      pos: 3
      neg: 2
    - {_target_: RandFlipd, _disabled_: "$not @flip_and_warp", keys: [image, label], prob: 0.5, spatial_axis: 1}
    - {_target_: RandAffined, _disabled_: "$not @flip_and_warp", keys: [image, label], prob: 0.7, rotate_range: 0.35, scale_range: [0.2, 0.2]}
    - {_target_: SelectItemsd, keys: [image, label, subtype, case, slice]}
train#dataset: {_target_: Dataset, data: "$@balanced or @split['training']", transform: "@train#preprocessing"}
train#dataloader:
  _target_: DataLoader
  dataset: "@train#dataset"
  sampler: {_target_: torch.utils.data.RandomSampler, data_source: "@train#dataset", num_samples: "$@steps_per_epoch * @batch_size"}
  batch_size: "@batch_size"
  num_workers: "@num_workers"
train#scores: {_target_: brainbleed.papers.SliceScores}
train#trainer#key_train_metric: {train_dice: "$@train#scores['dice']"}
train#record#training: "$list({each['case']: each['files'] for each in @split['training']}.values())"
train#record#validation: "$list({each['case']: each['files'] for each in @split['test']}.values())"
train#record#is_split_by_patient: "$@split_by == 'patient'"
train#record#settings#slices: "$[(each['class'], each['slice']) for each in @split['training']]"
train#record#settings#smote: "@smote"

validate#dataset:
  _target_: Dataset
  data: "$@split['test']"
  transform: {_target_: SelectItemsd, keys: [image, label, truth, class, case, slice]}
validate#dataloader: {_target_: DataLoader, dataset: "@validate#dataset", batch_size: "@batch_size"}
validate#inferer: "@train#inferer"
validate#postprocessing: null
validate#scores: {_target_: brainbleed.papers.SliceScores, classes: "$bool(@subtypes)"}
validate#key_metric: {val_dice: "$@validate#scores['dice']"}
validate#additional_metrics: {val_mean_dice: "$@validate#scores['mean_dice']"}
validate#evaluator#decollate: false
+validate#handlers:
  - {_target_: brainbleed.evaluation.ScoreWriter, scores: "@validate#scores", output_dir: "@output_dir", table: slices.csv, echo: false}

initialize: ["$monai.utils.set_determinism(@seed)"]

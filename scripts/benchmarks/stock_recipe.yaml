# What training is timed against: the same network, loss, teacher, batch and crops, in float32 and the default memory layout,
# with AdamW, a CacheDataset and MONAI's own random transforms. An overlay on train.json.
+imports: ["$from brainbleed.transforms.sample import head_of"]
local_network: "$@network_def.to(@device, memory_format=torch.contiguous_format)"
optimizer: {_target_: torch.optim.AdamW, params: "$@network.parameters()", lr: "@learning_rate"}
train#inferer: {_target_: SimpleInferer}
train#trainer#amp: false
train#handlers: ["%train#progress"]
train#preprocessing:
  _target_: Compose
  transforms:
    - "$@pipeline['preprocessing']"
    - _target_: Lambda
      func: >-
        $lambda data: {'image': data['image'].as_tensor(),
        'label': torch.tensor(head_of(data['image']).grid.labels_from_scan(data['label'][0].numpy().T))[None].float()}
    - {_target_: FgBgToIndicesd, keys: label}
    - _target_: RandCropByPosNegLabeld
      keys: [image, label]
      label_key: label
      spatial_size: [1, "@crop_size", "@crop_size"]
      fg_indices_key: label_fg_indices
      bg_indices_key: label_bg_indices
      neg: 2
    - {_target_: SqueezeDimd, keys: [image, label], dim: 1}
    - {_target_: RandAffined, keys: [image, label], prob: 1, rotate_range: 0.52, scale_range: 0.2, mode: [bilinear, nearest]}
    - {_target_: RandFlipd, keys: [image, label], prob: 0.5, spatial_axis: 1}
    - {_target_: RandGaussianSmoothd, keys: image, prob: 0.4}
    - {_target_: RandGaussianNoised, keys: image, prob: 0.4}
    - {_target_: RandScaleIntensityd, keys: image, factors: 0.15, prob: 1}
    - {_target_: RandShiftIntensityd, keys: image, offsets: 0.06, prob: 1}
    - {_target_: CopyItemsd, keys: label, names: subtype}
    - {_target_: ThresholdIntensityd, keys: label, threshold: 1, above: false, cval: 1}
train#dataset:
  _target_: CacheDataset
  data: "@train#cases"
  transform: "$@train#preprocessing.flatten()"
  copy_cache: false
  num_workers: 2
  progress: false
train#dataloader:
  _target_: DataLoader
  dataset: "@train#dataset"
  sampler: {_target_: torch.utils.data.RandomSampler, data_source: "@train#dataset", num_samples: "$@steps_per_epoch * @batch_size"}
  batch_size: "@batch_size"
  num_workers: "@num_workers"

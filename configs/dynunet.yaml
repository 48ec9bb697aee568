# MONAI's DynUNet in place of the default network, for comparison. An overlay on train.json.
model_name: dynunet
architecture:
  class: monai.networks.nets.DynUNet
  spatial_dims: 2
  in_channels: 7
  out_channels: 6
  filters: [8, 16, 32, 64, 96]
  kernel_size: [3, 3, 3, 3, 3]
  strides: [1, 2, 2, 2, 2]
  upsample_kernel_size: [2, 2, 2, 2]
  norm_name: batch  # Instance norm would act otherwise on a crop than on a slice.

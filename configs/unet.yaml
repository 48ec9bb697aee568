# MONAI's UNet in place of the default network, for comparison. An overlay on train.json.
model_name: unet
architecture:
  class: monai.networks.nets.UNet
  spatial_dims: 2
  in_channels: 7
  out_channels: 6
  channels: [16, 32, 64, 128, 256]
  strides: [2, 2, 2, 2]
  num_res_units: 2
  norm: batch  # Instance norm would act otherwise on a crop than on a slice.

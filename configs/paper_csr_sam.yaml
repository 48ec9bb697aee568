# The spatial-attention CSR-UNet, at its full settings. It follows paper_slices.yaml.
model_name: csr-sam-paper
paper_size: 256
subtypes: [epidural, subdural]
split_by: class  # Or patient, to test on --fold.
test_share: "$46 / 229"
epochs: 300
batch_size: 8
model_input#clahe: {tile_size: "$@image_size // 8", clip_limit: 0.01}  # Or null.
smote: true
gamma_correction: true
architecture:
  class: brainbleed.networks.MultiTaskCSRSAM
  channels: [64, 128, 256, 512, 1024]
  pre_activation: true
  attention_kernel_size: 7
  squeeze_excitation: true
  residual: true
  spatial_attention: true
task_loss: {_target_: brainbleed.losses.MultiTaskLoss, balance: 1.0, gamma: 2.0}

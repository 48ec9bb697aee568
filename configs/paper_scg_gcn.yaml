# "A Graphical Approach for Brain Haemorrhage Segmentation", at its full settings. It follows paper_slices.yaml.
model_name: scg-gcn-paper
paper_size: 512
split_by: slice  # Or patient, to test on --fold.
test_share: "$50 / 318"
epochs: 250
batch_size: 4
architecture:
  class: brainbleed.networks.SCGGCN
  channels: [64, 128, 256, 512]
  graph_layer: gcn  # Or sage, gat, or null for no graph.
  dropout: 0.6
loss: {_target_: DiceCELoss, sigmoid: true, batch: true}  # A loss_*.yaml changes it.
scg_loss#coarse_weight: 1.0
scg_loss#graph_weight: 0.002

# The shipped SCG-GCN. An overlay on train.json.
model_name: scg-gcn-custom
epochs: 28
architecture:
  class: brainbleed.networks.SCGGCN
  in_channels: 7
  out_channels: 6
  channels: [16, 32, 48, 64]
  stem_stride: 2
  graph_layer: gcn  # Or sage, gat, or null for no graph.
  node_size: 1
  dropout: 0.0
  foreground_bias: -4.0

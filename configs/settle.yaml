# A short second run on crops nearly as large as a slice. An overlay on train.json; give it --init_weights.
# Squeeze-excitation and padding act otherwise on small crops, and without this the network marks the bright rim
# under the skull of whole slices.
epochs: 1
steps_per_epoch: 160
crop_size: 176
learning_rate: 0.0006
seed: 1

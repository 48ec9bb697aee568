# Reduces either paper's run to minutes on a CPU. It comes last; scripts/reproduce.py narrows the networks too.
image_size: 256
crop_size: 96
batch_size: 8
steps_per_epoch: 100
val_interval: "$max(@epochs // 8, 1)"
architecture#stem_stride: 2
architecture#foreground_bias: -4.0
# So few steps need a faster optimizer than Adam at 0.0001.
learning_rate: 0.008
optimizer#_target_: brainbleed.training.Muon
optimizer#weight_decay: 0.05
lr_scheduler#base_lr: "$@learning_rate / 1000"

# A short last stage, which also paints thin and faint bleeds into the real crops. The simulator draws too few of those.
# It follows simulated_and_real.yaml. Give the second stage's weights as --init_weights.
epochs: 5
learning_rate: 0.002
settling_share: 0.3
seed: 1
+train#handlers: [{_target_: brainbleed.training.AverageWithStart, start: "@start", network: "@local_network"}]
train#simulated_crops#real_share: 0.55
train#simulated_crops#pool: 64
train#simulated_crops#hosts#start: {_target_: brainbleed.weights.load_model, name_or_file: simulated, root: "@bundle_root"}
train#dataset#blood_share: 0.42
train#synthetic_bleeds#_disabled_: false
train#synthetic_bleeds#prob: 0.7
train#synthetic_bleeds#subtypes:
  subarachnoid: [6, 45, 64]
  petechia: [0.7, 50, 75]
  contusion: [0.7, 42, 52]
  venous_sinus: [1, 44, 64]
  transverse_sinus: [1, 47, 62]

# Trains a wider network on simulated heads alone, and teaches it the anatomy beside the blood. It sees no patient.
# An overlay on train.json. To go on with real scans too, follow it with simulated_and_real.yaml.
+imports: ["$from brainbleed.prepare.atlases import list_atlases"]
atlas_dir: atlases
model_name: csr-sam-simulated
init_weights: null
knows_anatomy: true
epochs: 64
batch_size: 8
learning_rate: 0.008
settling_share: 0.15
architecture#channels: [48, 64, 128, 192, 256]
architecture#in_channels: 5
architecture#out_channels: 18
model_input#landmarks: []
thresholds#crescent_mm: null
thresholds#outline: 0.35

simulation: {_target_: brainbleed.simulation.simulator.load_numbers, path: "$str(@bundle_root) + '/configs/simulation.yaml'"}
train#simulated_crops:
  _target_: brainbleed.training.SimulatedCrops
  atlases: "$list_atlases(@atlas_dir)"
  simulator:
    _target_: brainbleed.simulation.simulator.Simulator
    numbers: "@simulation"
    pixel_mm: "$@description['preprocessing']['pixel_mm']"
    device: "@device"
  transform: "$@pipeline['to_network_input']"
  leveling_hu: "$@description['preprocessing']['leveling_hu']"
  sizes: "@train#crop_sizes"
  counts: "@train#crop_counts"
  seed: "@seed"
train#dataloader#dataset: "@train#simulated_crops"
train#dataloader#sampler#dataset: "@train#simulated_crops"
train#record#settings#dataset: "@train#simulated_crops"
num_workers: 0  # Each worker would simulate the same heads again.
train#teacher: null
train#record#training: []
validate#dataset#data: []
needs_cases: false

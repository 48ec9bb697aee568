# Adds real scans to the simulated heads, as they are and as hosts of simulated lesions. It follows simulated.yaml.
init_weights: simulated
model_name: csr-sam-custom
epochs: 29
batch_size: 12
learning_rate: 0.004
train#simulated_crops#real: "@train#dataset"
train#simulated_crops#real_share: 0.45
train#simulated_crops#hosts:
  _target_: brainbleed.training.hosts.load_hosts
  real: "@train#dataset"
  start: "@start"
  transform: "$@pipeline['to_network_input']"
train#simulated_crops#host_simulator:
  _target_: brainbleed.simulation.hosts.HostSimulator
  numbers: "@simulation"
  pixel_mm: "$@description['preprocessing']['pixel_mm']"
  device: "@device"
train#simulated_crops#host_share: 0.5
train#simulated_crops#pool: 96
train#synthetic_bleeds#_disabled_: true
train#dataset#blood_share: 0.55
train#record#training: "@train#dataset#data"
validate#dataset#data: "@validate#cases"
needs_cases: true

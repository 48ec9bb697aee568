# Mixes real scans into the simulated heads. It follows simulated.yaml; give that run's weights as --init_weights.
model_name: null
epochs: 30
batch_size: 12
learning_rate: 0.003
train#simulated_crops#real: "@train#dataset"
train#simulated_crops#real_share: 0.5
train#record#training: "@train#dataset#data"
validate#dataset#data: "@validate#cases"
needs_cases: true

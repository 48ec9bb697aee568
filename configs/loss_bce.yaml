# Binary cross-entropy on blood. An overlay on train.json, also after paper_scg_gcn.yaml.
loss: {_target_: torch.nn.BCEWithLogitsLoss}

# Focal Tversky loss on blood. An overlay on train.json, also after paper_scg_gcn.yaml.
loss:
  _target_: brainbleed.losses.FocalTverskyLoss
  beta: 0.3  # Of false positives, as in the paper.
  gamma: "$4 / 3"

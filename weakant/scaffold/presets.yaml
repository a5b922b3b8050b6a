# What differs from the defaults in ../params.yaml, for each data.source and for the paper's models.

demo:
  timeline: {step_s: 0.16}
  detect: {size: 256, rate: 3.125}
  crops: {size: 128}
  pose: {rate: 6.25}
  scene: {rate: 1.25}
  train: {rounds: 2}

mpii:  # section 4.2
  task: {target: next}
  flow: {size: 256, rate: 25.0}
  pose: {candidates: all, frames: 10, joints: upper}
  scene: {model: none}
  graph: {K: 5, residual: false, geometry: false}
  model: {branches: [motion, appearance, pose], sequence: none}
  train: {optimizer: sgd, lr: 0.001, rounds: 20, max_epochs: 200, patience: 10}

epic55: &epic  # section 4.2
  cache: {P: [1, 3]}
  flow: {size: 256, rate: 25.0}
  pose: {model: none, joints: upper}
  scene: {model: none}
  graph: {node_fusion: person, residual: false, geometry: false}
  model: {branches: [motion, appearance], sequence: none, width: 256, dropout: 0.5}
  train: {optimizer: sgd, lr: 0.01, batch_size: 128, action_weight: 2.0, verb_weight: 1.0, rounds: 20, max_epochs: 200, patience: 10}

epic100: *epic

flow from tars:
  flow: {method: published}

features without videos:
  cache: {modalities: [imported]}
  flow: {method: none}
  detect: {model: none}
  crops: {model: none}
  pose: {model: none}
  scene: {model: none}
  motion: {modality: imported}
  model: {branches: [motion]}

paper models:
  flow: {size: 256, rate: 25.0}
  i3d: {model: inception, weights: null, crop: center}
  detect: {model: ultralytics, weights: null, size: 640, threshold: 0.25}
  crops: {model: resnet101, weights: null, size: 224}
  pose: {model: mmpose, weights: null, config: null}

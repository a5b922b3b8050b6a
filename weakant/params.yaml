# Every key is described in docs/parameters.md. Try one with: dvc exp run -S graph.K=5

data:
  source: table           # table | demo | mpii | epic55 | epic100 | mstcn; set by `weakant use`
  videos: null            # table: the folder of videos
  segments: null          # table: video,start,stop,label and optionally subject, split
  tier: null              # table: which of an annotation file's tiers holds the actions
  columns: null           # table: video=A,start=B,stop=C,label=D, if they have other names
  fps: null               # table: the rate of frame numbers, and of folders of images
  root: null              # published datasets: the folder as it was downloaded
  label_rate: null        # mstcn without videos: rows of labels a second
  features: null          # a folder of <video>.npy, for motion.modality: imported
  features_per: frame     # frame: [D, frames] | segment: [segments, D]
  features_ahead_s: 0.0   # how far past its own time a column of features has seen
  partial: false          # true: work on the videos that are there
  background: true        # mpii, mstcn: background counts as an action
  test_subjects: [8, 10, 16, 17, 18, 19, 20]  # mpii: each is left out in turn
  challenge: false        # epic55: also score the unlabelled S1 and S2 test sets

demo:
  seed: 0
  rule: plain             # plain | history
  timing: uneven          # uneven | even
  videos: 16
  segments: 25            # in each video

task:
  target: next_different  # next_different | next
  protocol: segment       # segment: watch the current action | gap: stop before the next one starts
  observe_s: 2.0          # gap: how long to watch
  gap_s: 1.0              # gap: how long before the action to stop

timeline:
  step_s: 1.0             # seconds between the forecaster's answers, or auto; `init` chooses it

cache:                    # extracted ahead of need; grows by itself when asked for more
  P: [1, 3, 5]
  K: 7
  modalities: [flow]

flow:
  method: tvl1            # tvl1 | dis | published | none
  size: 128               # short side, in pixels
  rate: 12.5              # frames a second

i3d:
  model: inflated         # inflated | inception
  weights: null           # null: the model's published weights; or a name, a file or a folder
  crop: full              # full | center

detect:
  model: detr             # detr | ultralytics | none
  weights: null
  size: 448               # long side, in pixels
  threshold: 0.5
  rate: 1.0               # forecaster: frames a second

crops:
  model: timm             # timm | resnet101 | none
  weights: null
  size: 160

pose:
  model: blazepose        # blazepose | mmpose | none
  weights: null
  config: null            # mmpose: the config that the weights belong to
  threshold: 6.0          # on the sum of 17 confidences
  joints: all             # all: 17, relative to the body | upper: the paper's 13, as in the frame
  rate: 5.0               # forecaster: frames a second
  candidates: 5           # other models: frames of a window to estimate, or all
  frames: 5               # other models: of those kept, how many the model sees

scene:                    # not in the paper: a frozen encoder on whole frames
  model: transformers     # transformers | timm | none
  weights: null           # any image or video encoder on the Hugging Face hub, or a folder
  rate: 1.0               # forecaster: frames, or clips, a second
  frames: 4               # of a clip, or of a segment's window

motion:
  modality: flow          # flow | rgb | both | mbh | imported
  words: 256              # mbh: the size of the codebook

graph:
  P: 3                    # frames of a window; forecaster: the last P that were detected
  K: 3                    # nodes of a frame: the person and the K-1 nearest objects
  relation: attention     # attention | concat
  node_fusion: fc         # fc | person
  frame_fusion: fc        # fc | mean | max
  dropout: 0.2
  residual: true          # not in the paper: keep each node's own state
  geometry: true          # not in the paper: each box relative to the person's

model:
  branches: [motion, appearance, pose, scene]
  sequence: forecaster    # forecaster | none, the paper's model | history | contexts
  windows: 3              # history, contexts: how many, the current one included
  width: 128              # of the last FC layer
  dropout: 0.2

train:
  optimizer: adam         # adam | sgd
  lr: 0.001
  momentum: 0.5           # sgd
  batch_size: 32
  action_weight: 1.0
  verb_weight: 0.0        # above 0: a verb head, where labels have verbs
  rounds: 3
  max_epochs: 100
  patience: 20            # epochs without a better held-out loss
  holdout: 0.15           # share of the training split that decides when to stop
  seed: 0

runtime:                  # only precision reruns anything
  precision: auto         # auto | float32
  device: auto            # auto | cpu | cuda | cuda:N | mps
  workers: auto           # videos at a time; auto: one for each GPU, or for every four cores
  batch_size: auto        # images at a time
  cluster: null           # the address of a Ray cluster

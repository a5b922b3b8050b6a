# ingest -> plan -> decode -> flow -> i3d ------------------\
#                      \-> detect -> proposals -> crops -----+-> train -> eval
#                             \----> pose -> pose_filter ---/
#
# `plan` writes a recipe for each artifact: its settings, and a fingerprint of its code and
# weights. A stage is skipped while its recipe and inputs keep their bytes; when it does run, it
# takes every finished video from the store.

stages:
  ingest:
    desc: Check all inputs. Always runs, since videos, weights and code lie outside the project.
    cmd: python -m stages.ingest
    always_changed: true
    deps: [stages/ingest.py]
    params: [data, demo]
    outs: [data/ingest]

  plan:
    desc: The label-free windows, and the range of frames and nodes to cache.
    cmd: python -m stages.plan
    deps: [stages/plan.py, data/ingest/plan_code.json, data/ingest/dataset.json, data/ingest/extraction.json]
    params:
      [data.features_per, task, timeline, cache, flow, i3d, detect, crops, pose, motion.modality, graph.P, graph.K, runtime.precision]
    outs: [data/plan]

  decode:
    desc: Each video's checked timeline. Later stages stream the frames that they need from the video.
    cmd: python -m stages.decode
    deps: [stages/decode.py, data/plan/timeline.json, data/ingest/videos.json]
    outs: [data/decode/timeline]

  flow:
    desc: TV-L1 optical flow (section 3.1).
    cmd: python -m stages.flow
    deps: [stages/flow.py, data/plan/flow.json, data/plan/windows.json, data/ingest/videos.json, data/decode/timeline]
    params: [flow.method, flow.size, flow.rate]
    outs: [data/flow]

  i3d:
    desc: Global motion features (section 3.1).
    cmd: python -m stages.i3d
    deps:
      [stages/i3d.py, data/plan/i3d_flow.json, data/plan/i3d_rgb.json, data/plan/windows.json, data/ingest/videos.json, data/decode/timeline, data/flow]
    params: [i3d.model, i3d.crop]
    outs: [data/i3d]

  mbh:
    desc: Motion boundary histograms, only if asked for (section 4.3.1).
    cmd: python -m stages.mbh
    deps: [stages/mbh.py, data/plan/mbh.json, data/plan/windows.json, data/ingest/videos.json, data/decode/timeline, data/flow]
    outs: [data/mbh]

  imported:
    desc: Motion features from elsewhere, only if asked for.
    cmd: python -m stages.imported
    deps: [stages/imported.py, data/plan/imported.json, data/plan/windows.json, data/ingest/features.json]
    outs: [data/imported]

  detect:
    desc: People and objects on the sampled frames (section 3.2.1).
    cmd: python -m stages.detect
    deps: [stages/detect.py, data/plan/detect.json, data/plan/windows.json, data/ingest/videos.json, data/decode/timeline]
    params: [detect.model, detect.size, detect.threshold]
    outs: [data/detect]

  proposals:
    desc: The top-1 person and distance-ranked objects (section 3.2.1).
    cmd: python -m stages.proposals
    deps: [stages/proposals.py, data/plan/proposals.json, data/plan/windows.json, data/decode/timeline, data/detect]
    outs: [data/proposals]

  crops:
    desc: A ResNet feature for each proposal (section 3.2.1).
    cmd: python -m stages.crops
    deps: [stages/crops.py, data/plan/crops.json, data/ingest/videos.json, data/decode/timeline, data/proposals]
    params: [crops.model, crops.size]
    outs: [data/crops]

  pose:
    desc: The person's skeleton on the candidate frames (section 3.2.2).
    cmd: python -m stages.pose
    deps: [stages/pose.py, data/plan/pose.json, data/plan/windows.json, data/ingest/videos.json, data/decode/timeline, data/detect]
    params: [pose.model, pose.candidates]
    outs: [data/pose]

  pose_filter:
    desc: Skeletons above the threshold (section 3.2.2).
    cmd: python -m stages.pose_filter
    deps: [stages/pose_filter.py, data/plan/pose_filter.json, data/pose]
    params: [pose.threshold, pose.frames]
    outs: [data/pose_filter]

  train:
    desc: The three branches and their fusion, over folds and rounds (section 3.3).
    cmd: python -m stages.train
    deps:
      - stages/train.py
      - data/ingest/train_code.json
      - data/ingest/dataset.json
      - data/plan
      - data/i3d
      - data/mbh
      - data/imported
      - data/proposals
      - data/crops
      - data/pose_filter
    params: [task, timeline, motion, graph, model, train, runtime.precision, i3d.weights, detect.weights, crops.weights, pose.weights]
    outs: [data/train, data/model]

  eval:
    desc: Scores beside the baselines, plots and the report.
    cmd: python -m stages.eval
    deps:
      - stages/eval.py
      - data/ingest/eval_code.json
      - data/ingest/dataset.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/proposals
      - data/pose
      - data/pose_filter
      - data/train
      - data/model
    params: [task]
    outs:
      - data/eval
      - metrics/curves.csv: {cache: false}
      - metrics/confusion.csv: {cache: false}
    metrics:
      - metrics/eval.json: {cache: false}

plots:
  - loss:
      x: epoch
      y: {metrics/curves.csv: [train_loss, held_out_loss]}
      y_label: cross-entropy
      title: Learning curves, as a mean over all runs
  - held_out_top1:
      x: epoch
      y: {metrics/curves.csv: held_out_top1}
      title: Top-1 on the videos that decide when to stop
  - metrics/confusion.csv:
      template: confusion_normalized
      x: predicted
      y: actual
      title: Next action, first round

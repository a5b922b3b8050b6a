# ingest -> plan -> each of these -> train -> eval
#   decode -> flow -> i3d
#   decode -> i3d
#   decode -> flow -> mbh
#   imported
#   decode -> detect -> proposals -> crops
#   decode -> detect -> pose -> pose_filter
#   decode -> scene
#
# `ingest` alone reads params.yaml. `plan` writes a recipe for each feature: its version, settings and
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
    meta: {weakant: v3795ef58e9cd}

  plan:
    desc: The label-free windows, and a recipe for each feature.
    cmd: python -m stages.plan
    deps:
      - stages/plan.py
      - data/ingest/for_plan.json
      - data/ingest/cache.json
      - data/ingest/dataset.json
      - data/ingest/durations.json
      - data/ingest/weights.json
    params: [task, timeline, cache]
    outs: [data/plan]

  decode:
    desc: Each video's checked timeline. The first stage to need its frames decodes them for all.
    cmd: python -m stages.decode
    deps: [stages/decode.py, data/plan/timeline.json, data/ingest/videos.json]
    outs: [data/decode/timeline]

  flow:
    desc: TV-L1 optical flow (section 3.1).
    cmd: python -m stages.flow
    deps:
      - stages/flow.py
      - data/plan/flow.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
    params: [flow.method, flow.size, flow.rate]
    outs: [data/flow]

  i3d:
    desc: Global motion features (section 3.1).
    cmd: python -m stages.i3d
    deps:
      - stages/i3d.py
      - data/plan/i3d_flow.json
      - data/plan/i3d_rgb.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/flow
    params: [i3d.model, i3d.crop]
    outs: [data/i3d]

  mbh:
    desc: Motion boundary histograms, only if asked for (section 4.3.1).
    cmd: python -m stages.mbh
    deps:
      - stages/mbh.py
      - data/plan/mbh.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/flow
    outs: [data/mbh]

  imported:
    desc: Motion features from elsewhere, only if asked for.
    cmd: python -m stages.imported
    deps: [stages/imported.py, data/plan/imported.json, data/plan/windows.json, data/ingest/features.json]
    outs: [data/imported]

  detect:
    desc: People and objects on the sampled frames (section 3.2.1).
    cmd: python -m stages.detect
    deps:
      - stages/detect.py
      - data/plan/detect.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
    params: [detect.model, detect.size, detect.threshold]
    outs: [data/detect]

  proposals:
    desc: The top-1 person and distance-ranked objects (section 3.2.1).
    cmd: python -m stages.proposals
    deps:
      - stages/proposals.py
      - data/plan/proposals.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/detect
    outs: [data/proposals]

  crops:
    desc: A ResNet feature for each proposal (section 3.2.1).
    cmd: python -m stages.crops
    deps:
      - stages/crops.py
      - data/plan/crops.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/proposals
    params: [crops.model, crops.size]
    outs: [data/crops]

  pose:
    desc: The person's skeleton on the candidate frames (section 3.2.2).
    cmd: python -m stages.pose
    deps:
      - stages/pose.py
      - data/plan/pose.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/detect
    params: [pose.model]
    outs: [data/pose]

  pose_filter:
    desc: Skeletons above the threshold (section 3.2.2).
    cmd: python -m stages.pose_filter
    deps:
      - stages/pose_filter.py
      - data/plan/pose_filter.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
      - data/pose
    params: [pose.threshold, pose.joints, pose.frames]
    outs: [data/pose_filter]

  scene:
    desc: A frozen encoder's feature of whole frames. Not in the paper.
    cmd: python -m stages.scene
    deps:
      - stages/scene.py
      - data/plan/scene.json
      - data/plan/windows.json
      - data/ingest/videos.json
      - data/decode/timeline
    params: [scene.model, scene.frames]
    outs: [data/scene]

  train:
    desc: The branches and their fusion, over folds and rounds (section 3.3).
    cmd: python -m stages.train
    deps:
      - stages/train.py
      - data/ingest/for_train.json
      - data/ingest/dataset.json
      - data/plan
      - data/i3d
      - data/mbh
      - data/imported
      - data/crops
      - data/pose_filter
      - data/scene
    params: [task, timeline, motion, graph, model, train]
    outs: [data/train, data/model]

  eval:
    desc: Scores beside the baselines, plots and the report.
    cmd: python -m stages.eval
    deps:
      - stages/eval.py
      - data/ingest/for_eval.json
      - data/ingest/dataset.json
      - data/ingest/videos.json
      - data/plan/windows.json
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

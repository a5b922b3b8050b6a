"""The demo's drawings, laid out exactly as each published dataset is. The annotations are made up."""

import io
import tarfile

import cv2
import numpy as np

from tests.support import numbered
from weakant.demo import drawing, script
from weakant.params import Demo

SHOT_S, SHOTS = 0.4, 6
LABELS = [label for pair in script.MOVES for label in pair]


def takes(count):
    return script.takes(Demo(seed=0, rule="plain", timing="even", videos=count, segments=SHOTS))


def frames_at(take, rate):
    frames = list(drawing.frames(take))
    count = round(SHOTS * SHOT_S * rate)
    return [frames[int(n / rate * script.RATE)] for n in range(count)]


def write_video(path, take, rate, codec="libx264"):
    frames = frames_at(take, rate)
    numbered.write(path, len(frames), rate, codec=codec, draw=lambda n, *_: frames[n])


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_tar(path, images):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, image in images.items():
            data = cv2.imencode(".jpg", image)[1].tobytes()
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def mpii(root):
    rows, rate = [], 29.4
    for subject, take in zip((8, 10, 11), takes(3), strict=True):
        video = f"s{subject:02}-d01-cam-002"
        write_video(root / "videos" / f"{video}.avi", take, rate, "mpeg4")
        for n, shot in enumerate(take.shots):
            first, last = round(n * SHOT_S * rate) + 1, round((n + 1) * SHOT_S * rate)
            label = f"{2 + LABELS.index(shot.label)},{shot.label}" if n else "1, Background activity"
            rows.append(f"{subject},{video},{first},{last},{label}")
    rows += [
        f"{subject},s{subject}-d01-cam-002,1,9,2,step left" for subject in range(16, 21)
    ]  # not downloaded
    write_lines(root / "detectionGroundtruth-1-0.csv", rows[::-1])
    return root


def _epic_rows(video, take, labelled=True):
    for n, shot in enumerate(take.shots):
        times = ",".join(f"00:00:{t * SHOT_S:05.2f}" for t in (n, n + 1))
        classes = f",{shot.axis},{shot.direction + 1}" * labelled
        yield f"{video[1:3]}{video[4:]}{n},{video[:3]},{video},{times}{classes}"


_EPIC_COLUMNS = "participant_id,video_id,start_timestamp,stop_timestamp"


def epic55(root, tars=False):
    parts = {
        "EPIC_train_action_labels.csv": ["P01_01", "P01_02", "P02_01"],  # the first is validation
        "EPIC_test_s1_timestamps.csv": ["P01_11"],
        "EPIC_test_s2_timestamps.csv": ["P09_01"],
    }
    each = iter(takes(5))
    for name, videos in parts.items():
        labelled = "train" in name
        rows = [f"uid,{_EPIC_COLUMNS}" + ",verb_class,noun_class" * labelled]
        for video, take in zip(videos, each, strict=False):
            rows += _epic_rows(video, take, labelled)
            place = f"{'train' if labelled else 'test'}/{video[:3]}/{video}"
            if not tars:
                write_video(root / f"videos/{place}.MP4", take, 59.94)
                continue
            frames = frames_at(take, 60)
            rgb = {f"frame_{n:010}.jpg": frame[..., ::-1] for n, frame in enumerate(frames, 1)}
            write_tar(root / f"frames_rgb_flow/rgb/{place}.tar", rgb)
            flow = {
                f"{axis}/frame_{n:010}.jpg": np.full((240, 320), 128 + n % 9 * sign, np.uint8)
                for n in range(1, len(frames) // 2)
                for axis, sign in (("u", 1), ("v", -1))
            }
            write_tar(root / f"frames_rgb_flow/flow/{place}.tar", flow)
        write_lines(root / "annotations" / name, rows)
    return root


def epic100(root):
    each = iter(takes(4))
    for name, videos in ("train", ["P01_101", "P02_101"]), ("validation", ["P01_11", "P18_01"]):
        rows = [f"narration_id,{_EPIC_COLUMNS},verb_class,noun_class"]
        for video, take in zip(videos, each, strict=False):
            rows += _epic_rows(video, take)
            write_video(root / video[:3] / "videos" / f"{video}.MP4", take, 50)
        write_lines(root / f"EPIC_100_{name}.csv", rows)
    write_lines(root / "EPIC_100_unseen_participant_ids_validation.csv", ["participant_id", "P18"])
    write_lines(root / "EPIC_100_tail_verbs.csv", ["verb", 2])
    write_lines(root / "EPIC_100_tail_nouns.csv", ["noun", 2])
    return root


def mstcn(root, videos=True):
    names = [f"S{n}_Tea_C1" for n in (1, 2, 3, 4)]
    classes = [label.replace(" ", "_") for label in LABELS]
    for name, take in zip(names, takes(4), strict=True):
        numbers = np.repeat([LABELS.index(shot.label) for shot in take.shots], 6)
        write_lines(root / "groundTruth" / f"{name}.txt", [classes[n] for n in numbers])
        (root / "features").mkdir(exist_ok=True)
        np.save(root / "features" / f"{name}.npy", np.eye(2048, dtype=np.float32)[:, numbers])
        if videos:
            write_video(root / "Videos" / f"{name}.mp4", take, 15)
    write_lines(root / "mapping.txt", [f"{n} {name}" for n, name in enumerate(classes)])
    for split, test in enumerate([names[:2], names[2:]], 1):
        write_lines(root / f"splits/test.split{split}.bundle", [f"{name}.txt" for name in test])
        train = [f"./data/groundTruth/{name}.txt" for name in names if name not in test]
        write_lines(root / f"splits/train.split{split}.bundle", ["#bundle", *train])
    return root

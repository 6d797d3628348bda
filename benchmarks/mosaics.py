"""Registration beside SIFT, two ways to planes, and the cost of a video: `python -m benchmarks.mosaics [DATA_DIR]`."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.rig import Rig
from activemem_agents.mosaicing.decomposition import Patch, PosedCamera, from_depth
from activemem_agents.mosaicing.plane_map import Keyframe, PlaneMap
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_agents.mosaicing.stitching import register
from activemem_vision import sim
from activemem_vision.geometry import Array, angle_between_deg, camera_matrix, from_tum, mapped
from activemem_vision.geometry.calibration import Lens
from activemem_vision.media.video import Video
from activemem_vision.stereo.matching import match


def plain_sift(images: list[Array]) -> list[Array | None]:
    """OpenCV's tutorial: each image matched straight to the first."""
    (first, wanted), *others = (cv2.SIFT.create(4000).detectAndCompute(image, None) for image in images)
    found: list[Array | None] = [np.eye(3)]
    for keypoints, descriptors in others:
        good = [a for a, b in cv2.BFMatcher().knnMatch(descriptors, wanted, k=2) if a.distance < 0.75 * b.distance]
        pairs = np.array([[keypoints[each.queryIdx].pt, first[each.trainIdx].pt] for each in good])
        found.append(cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 3)[0] if len(good) > 3 else None)
    return found


def registration(folder: Path) -> None:
    for name, method in (("ours", register), ("plain SIFT", plain_sift)):
        errors = []
        for scene in sorted(path for path in folder.iterdir() if path.is_dir()):
            images = [cv2.imread(str(scene / f"img{number}.png")) for number in range(1, 7)]
            grid = np.array([(x, y) for x in (0.25, 0.5, 0.75) for y in (0.25, 0.5, 0.75)]) * images[0].shape[1::-1]
            for number, found in enumerate(method(images)[1:], start=2):
                storage = cv2.FileStorage(str(scene / f"H1to{number}p.xml"), cv2.FILE_STORAGE_READ)
                true = mapped(storage.getFirstTopLevelNode().mat(), grid)
                errors.append(
                    np.inf
                    if found is None
                    else np.linalg.norm(mapped(np.linalg.pinv(found), grid) - true, axis=1).mean()
                )
        print(f"{name}: {sum(e <= 3 for e in errors)} of {len(errors)} in 3 px, median {np.median(errors):.2f} px")


def decompositions() -> None:
    """The planes of a rendered stereo pair: by the agent's fit to SGBM's depth, and by the cut at half the size."""
    scene, pose, settings = sim.Desk(), sim.looking_at(0.45, 0.25), MosaicSettings()
    items, lens = [sim.Item("mug", 0.3, 0.08)], Lens.alone(sim.INTRINSICS)
    seen, right = scene.render(items, pose), scene.render_right(items, pose)
    camera, rig = (
        PosedCamera(camera_matrix(sim.INTRINSICS), sim.SIZE, pose),
        Rig(lens, lens.shifted(sim.BASELINE_M), sim.SIZE),
    )

    def by_sgbm() -> list[Patch]:
        return from_depth(camera, rig.rectify(Capture(0, seen.image, right)).depth_mm / 1000, settings, sim.BASELINE_M)

    def by_cut() -> list[Patch]:
        found = match(cv2.pyrDown(seen.image), cv2.pyrDown(right), 48)
        depth = sim.INTRINSICS.fx / 2 * sim.BASELINE_M / found.disparity.clip(1)
        return [p for n in range(6) for p in from_depth(camera, depth * (found.planes == n), settings, sim.BASELINE_M)]

    match(right[:32, :64].copy(), right[:32, :64].copy(), 8)  # compiles
    for name, method in (("SGBM and RANSAC", by_sgbm), ("the cut", by_cut)):
        started = time.process_time()
        patches, spent_s, tilts_deg = method(), time.process_time() - started, []
        for true in from_depth(camera, seen.depth, settings):
            best = max(patches, key=lambda patch: (patch.mask & true.mask).sum())
            tilts_deg.append(round(angle_between_deg(best.normal, true.normal), 1))
        print(f"{name}: the planes, largest first, are off by {tilts_deg} degrees, in {spent_s:.2f} s of CPU")


def kitchen(folder: Path) -> None:
    poses, plane_map, spent_s = np.loadtxt(folder / "trajectory.txt"), PlaneMap(), 0.0
    intrinsics = Intrinsics(fx=525, fy=525, cx=320, cy=240)
    with Video(folder / "color.mp4") as video:
        for number, time_s, image in video:
            if number % 20 == 0:
                depth = cv2.imread(str(folder / f"depth/{number:06}.png"), cv2.IMREAD_UNCHANGED) / np.float32(1000)
                pose = from_tum(poses[number, 1:])
                started = time.process_time()
                plane_map.see(Keyframe("kitchen", time_s, image, intrinsics, "kitchen", pose, depth))
                spent_s += time.process_time() - started
    areas = sorted(
        round(plane_map.area(surface), 2) for surface in plane_map.surfaces if plane_map.is_established(surface)
    )
    print(f"kitchen: planes of {areas} m2, with {spent_s / poses[-1, 0]:.0%} of a core")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    data = Path(sys.argv[1] if sys.argv[1:] else "../shared/data")
    registration(data / "planar")
    decompositions()
    kitchen(data / "recordings" / "kitchen")

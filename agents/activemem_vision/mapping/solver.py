"""Bundle adjustment and pose graphs, by GTSAM. It is imported on first use, as it takes 40 MB."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from activemem_schemas.warps import scale_of
from activemem_vision.geometry import Array
from activemem_vision.mapping.keyframes import scaling_by, without_scale

_HUBER_SIGMAS = 1.5
_BASELINE = 1000.0
"""Depth enters as the disparity of an imagined pair. It is so wide that a ray's own noise is nothing beside that."""
_HELD = 1e-6
_LENS_DOUBT = (0.02, 0.05, 0.05)


class Rays(NamedTuple):
    """Observations, by the numbers of their poses and points."""

    poses: Array
    points: Array
    rays: Array
    noise: Array
    inverse_depths: Array
    """0 where nothing is known."""
    inverse_depth_noise: Array


class Edge(NamedTuple):
    first: int
    second: int
    first_from_second: Array
    sigmas: Array
    """Of a turn, a shift and a change of scale."""


class Tie(NamedTuple):
    first: int
    second: int
    first_from_second: Array
    information: Array


def adjust_bundle(
    poses: Sequence[Array],
    held: Collection[int],
    points: Array,
    known: Array,
    seen: Rays,
    ties: Iterable[Tie],
    steps: int,
) -> tuple[list[Array], Array]:
    """`held` poses and `known` points stay."""
    import gtsam

    graph, values, first = gtsam.NonlinearFactorGraph(), gtsam.Values(), len(points)
    for number, point in enumerate(points):
        values.insertPoint3(number, point)
    for number, pose in enumerate(poses):
        values.insert(first + number, gtsam.Pose3(pose))
    for number in held:
        graph.addPriorPose3(first + number, values.atPose3(first + number), gtsam.noiseModel.Isotropic.Sigma(6, _HELD))
    for number in known.tolist():
        graph.addPriorPoint3(number, points[number], gtsam.noiseModel.Isotropic.Sigma(3, _HELD))

    for tie in ties:
        noise = gtsam.noiseModel.Gaussian.Information(tie.information + 1e-3 * np.eye(6))
        graph.add(
            gtsam.BetweenFactorPose3(first + tie.first, first + tie.second, gtsam.Pose3(tie.first_from_second), noise)
        )

    lens, pair = gtsam.Cal3_S2(1, 1, 0, 0, 0), gtsam.Cal3_S2Stereo(1, 1, 0, 0, 0, _BASELINE)
    across, along = _graded(seen.noise), _graded(_BASELINE * seen.inverse_depth_noise)
    rows = (seen.poses + first).tolist(), seen.points.tolist(), seen.rays, seen.inverse_depths.tolist(), across, along
    for pose, point, ray, inverse_depth, ray_grade, depth_grade in zip(*rows, strict=True):
        if inverse_depth:
            measured = gtsam.StereoPoint2(ray[0], ray[0] - _BASELINE * inverse_depth, ray[1])
            graph.add(
                gtsam.GenericStereoFactor3D(measured, _noise(ray_grade, depth_grade, ray_grade), pose, point, pair)
            )
        else:
            graph.add(gtsam.GenericProjectionFactorCal3_S2(ray, _noise(ray_grade, ray_grade), pose, point, lens))

    values = _optimised(graph, values, steps)
    return [values.atPose3(first + n).matrix() for n in range(len(poses))], gtsam.utilities.extractPoint3(values)


def adjust_lens(poses: Sequence[Array], points: Array, seen: Rays, steps: int) -> tuple[list[Array], Array, Array]:
    """The same for one lens alone, together with a correction of it: a factor for its focal length, `k1` and `k2`."""
    import gtsam

    graph, values, first = gtsam.NonlinearFactorGraph(), gtsam.Values(), len(points)
    key, lens = first + len(poses), gtsam.Cal3Bundler(1, 0, 0, 0, 0)
    values.insert(key, lens)
    graph.add(gtsam.PriorFactorCal3Bundler(key, lens, gtsam.noiseModel.Diagonal.Sigmas(np.array(_LENS_DOUBT))))
    for number, pose in enumerate(poses):
        values.insert(first + number, gtsam.Pose3(pose))
    distances = np.linalg.norm(points[seen.points] - np.array(poses)[seen.poses, :3, 3], axis=1)
    distances = np.bincount(seen.points, distances, len(points)) / np.bincount(seen.points, None, len(points)).clip(1)
    for number, (point, grade) in enumerate(zip(points, _graded(distances), strict=True)):
        values.insertPoint3(number, point)
        graph.addPriorPoint3(number, point, _noise(grade, grade, grade))  # holds the frame and the scale
    for pose, point, ray, grade in zip(
        seen.poses.tolist(), seen.points.tolist(), seen.rays, _graded(seen.noise), strict=True
    ):
        graph.add(gtsam.GeneralSFMFactor2Cal3Bundler(ray, _noise(grade, grade), first + pose, point, key))
    values = _optimised(graph, values, steps)
    lens, poses = values.atCal3Bundler(key), [values.atPose3(first + n).matrix() for n in range(len(poses))]
    return poses, gtsam.utilities.extractPoint3(values), np.array([lens.fx(), lens.k1(), lens.k2()])


def relax(frames: Sequence[Array], held: Iterable[int], edges: Iterable[Edge]) -> list[Array]:
    """The similarities that best fit the edges."""
    import gtsam

    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for number, frame in enumerate(frames):
        values.insert(number, _similarity(frame))
    for number in held:
        tight = gtsam.noiseModel.Isotropic.Sigma(7, _HELD)
        graph.add(gtsam.PriorFactorSimilarity3(number, _similarity(frames[number]), tight))
    for edge in edges:
        noise = gtsam.noiseModel.Diagonal.Sigmas(np.repeat(edge.sigmas, (3, 3, 1)))
        graph.add(gtsam.BetweenFactorSimilarity3(edge.first, edge.second, _similarity(edge.first_from_second), noise))
    values = _optimised(graph, values, 15)
    found = (values.atSimilarity3(number).matrix() for number in range(len(frames)))
    return [matrix / matrix[3, 3] for matrix in found]


def _similarity(matrix: Array) -> Any:
    """GTSAM's scales the shift as well: s (R p + t)."""
    import gtsam

    scale = float(scale_of(matrix))
    motion = without_scale(scaling_by(1 / scale) @ matrix)
    return gtsam.Similarity3(gtsam.Rot3(motion[:3, :3]), motion[:3, 3], scale)


def _optimised(graph: Any, values: Any, steps: int) -> Any:
    """Step by step, as GTSAM holds Python's lock throughout a call."""
    import gtsam

    parameters = gtsam.LevenbergMarquardtParams.CeresDefaults()
    parameters.setlambdaInitial(1e-6)  # more damping leaves the weakest modes, such as the drift of scale, untouched
    optimiser = gtsam.LevenbergMarquardtOptimizer(graph, values, parameters)
    for _ in range(steps):
        before = optimiser.error()
        optimiser.iterate()
        if optimiser.error() > 0.9995 * before:
            break
    return optimiser.values()


def _graded(sigmas: Array) -> list[int]:
    """In steps of 9%, so that few noise models have to be made."""
    return list(np.rint(8 * np.log2(np.maximum(sigmas, 1e-9))).astype(int).tolist())


@cache
def _noise(*grades: int) -> Any:
    import gtsam

    sigmas = gtsam.noiseModel.Diagonal.Sigmas(2 ** (np.array(grades) / 8), False)
    return gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Huber.Create(_HUBER_SIGMAS), sigmas)

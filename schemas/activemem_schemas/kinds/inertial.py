"""What an inertial sensor on a camera measures."""

from pydantic import PositiveFloat, field_validator

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Matrix4, Numbers


class ImuNoise(Element):
    """By Kalibr's names, and in its units: rad/s/√Hz, rad/s²/√Hz, m/s²/√Hz and m/s³/√Hz."""

    gyroscope_noise_density: PositiveFloat | None = None
    gyroscope_random_walk: PositiveFloat | None = None
    accelerometer_noise_density: PositiveFloat | None = None
    accelerometer_random_walk: PositiveFloat | None = None


class Imu(Document, layer="pictorial", fleeting=True):
    """A batch of samples, in the sensor's own axes and on the frames' clock. Send it before the frame it leads to."""

    camera: str
    camera_from_imu: Matrix4 | None = None
    """Where the sensor sits in the frame of the camera as it is published, so after any rectification."""
    gyroscope: Numbers = ()
    """`t x y z` for each sample, in seconds after `time` and in rad/s."""
    accelerometer: Numbers = ()
    """`t x y z` for each sample, in m/s². At rest it reads 9.81 upwards."""
    noise: ImuNoise | None = None

    @field_validator("gyroscope", "accelerometer")
    @classmethod
    def _whole(cls, samples: Numbers) -> Numbers:
        if len(samples) % 4:
            raise ValueError("each sample is four numbers, t x y z")
        return samples

    def samples(self) -> list[tuple[float, ...]]:
        """Rows of `t wx wy wz ax ay az` on the clock of `time_s`. Each is one sensor's, with NaN for the rest."""
        gap, start_s = (float("nan"),) * 3, self.time_s
        turns, forces = self.gyroscope, self.accelerometer
        rows = [(start_s + turns[n], *turns[n + 1 : n + 4], *gap) for n in range(0, len(turns), 4)]
        return rows + [(start_s + forces[n], *gap, *forces[n + 1 : n + 4]) for n in range(0, len(forces), 4)]

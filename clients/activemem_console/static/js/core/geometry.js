/** From the world to a camera's or a mosaic's pixels. Matrices are flat lists, row by row. */

/** `point` in the frame whose pose is `worldFromFrame`, a rigid 4x4. */
export function into(worldFromFrame, point) {
  const offset = point.map((value, row) => value - worldFromFrame[4 * row + 3]);
  return [0, 1, 2].map((column) => offset.reduce((sum, value, row) => sum + value * worldFromFrame[4 * row + column], 0));
}

export function applyHomography(matrix, [x, y]) {
  const [u, v, w] = [0, 3, 6].map((at) => matrix[at] * x + matrix[at + 1] * y + matrix[at + 2]);
  return [u / w, v / w];
}

/**
 * Where a point of the world is for a camera: `{pixel}` if that lies in the image, else `{angle}`, the way to turn,
 * clockwise from the image's x axis. Lens distortion is left out: this places a marker, not a measurement.
 */
export function locate(point, worldFromCamera, { fx, fy, cx, cy }, width, height) {
  const [x, y, z] = into(worldFromCamera, point);
  const pixel = [(fx * x) / z + cx, (fy * y) / z + cy];
  if (z > 0 && pixel[0] >= 0 && pixel[0] < width && pixel[1] >= 0 && pixel[1] < height) return { pixel };
  return { angle: Math.atan2(y, x) };
}

export const centre = ([x, y, width, height]) => [x + width / 2, y + height / 2];

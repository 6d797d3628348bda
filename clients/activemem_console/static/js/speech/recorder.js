/** Records the microphone as the WAV file that the speech agent reads. */

const RATE_HZ = 16_000;
/** The agent takes no more, and the timer that ends a recording can be late in a busy or hidden tab. */
const LONGEST_S = 15;

function wav(samples) {
  const bytes = new DataView(new ArrayBuffer(44 + 2 * samples.length));
  const tag = (at, text) => new Uint8Array(bytes.buffer).set(new TextEncoder().encode(text), at);
  tag(0, "RIFF");
  bytes.setUint32(4, bytes.byteLength - 8, true);
  tag(8, "WAVEfmt ");
  // Header size; PCM and one channel; samples and bytes a second; bytes and bits a sample.
  [16, 1 | (1 << 16), RATE_HZ, 2 * RATE_HZ, 2 | (16 << 16)].forEach((value, index) => bytes.setUint32(16 + 4 * index, value, true));
  tag(36, "data");
  bytes.setUint32(40, 2 * samples.length, true);
  samples.forEach((sample, index) => bytes.setInt16(44 + 2 * index, Math.max(-1, Math.min(1, sample)) * 32767, true));
  return bytes.buffer;
}

/** Returns a function that stops, frees the microphone and gives the file, or null if nothing was recorded. */
export async function record() {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1 } });
  const recorder = new MediaRecorder(stream);
  const recorded = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
  recorder.start();
  return async () => {
    recorder.stop();
    const encoded = await (await recorded).arrayBuffer();
    for (const track of stream.getTracks()) track.stop();
    const audio = await new OfflineAudioContext(1, 1, RATE_HZ).decodeAudioData(encoded).catch(() => null);
    return audio && wav(audio.getChannelData(0).subarray(0, LONGEST_S * RATE_HZ));
  };
}

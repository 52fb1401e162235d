// Plays time ranges of any sound, one playback at a time. The server decodes chunk by chunk,
// so neither the format nor the duration of a file matters here.

import { api, SAMPLE_RATE } from "./api.js";
import { showError } from "./notifications.js";

// The first chunk is short for low latency; the next is fetched while it plays.
const [FIRST_CHUNK_SECONDS, CHUNK_SECONDS] = [3, 10];
// Fetched beyond each end of a chunk and discarded, because of resampling edge effects.
const PADDING_SECONDS = 0.1;
const SEGMENT_GAP_SECONDS = 0.25;
const FADE_TIME_CONSTANT = 0.004;
// Chunks are crossfaded, because not every format can seek exactly.
const CROSSFADE_SAMPLES = 256;
// A loop is one buffer, and the server sends at most this much in a response.
const MAX_LOOP_SECONDS = 60;

let context, masterGain, currentPlayback;
let volume = 1;
let isLoopingEnabled = true;

/** Browsers start audio only after a user gesture, and slowly, so start on the first one. */
function resumeContext() {
  if (!context) {
    context = new AudioContext({ sampleRate: SAMPLE_RATE, latencyHint: "interactive" });
    masterGain = new GainNode(context, { gain: volume });
    masterGain.connect(context.destination);
  }
  if (context.state !== "running") context.resume();
}
addEventListener("pointerdown", resumeContext, { capture: true });
addEventListener("keydown", resumeContext, { capture: true });

export function setVolume(sliderPosition) {
  volume = sliderPosition ** 2;
  masterGain?.gain.setTargetAtTime(volume, context.currentTime, FADE_TIME_CONSTANT);
}

export function setLoopingEnabled(isEnabled) {
  isLoopingEnabled = isEnabled;
  if (!isEnabled) for (const source of currentPlayback?.sources ?? []) source.loop = false;
}

/** The segment that plays `sound` from `start` to `end`. A loop that plays to its end repeats. */
export function createSegment(sound, start = 0, end = sound.duration) {
  const isLoop = sound.attributes.kind === "loop" && sound.duration <= MAX_LOOP_SECONDS;
  return { id: sound.id, start, end, isLoop: isLoop && end >= sound.duration };
}

const shouldLoop = (segment) => isLoopingEnabled && segment.isLoop;
const fetchLoop = ({ id }) => api.getAudio(id, 0, MAX_LOOP_SECONDS);

async function fetchChunk({ id, end }, start, maxDuration) {
  const preRoll = Math.min(PADDING_SECONDS, Math.floor(start * 100) / 100);
  const chunkEnd = Math.min(end, start + maxDuration);
  const buffer = await api.getAudio(id, start - preRoll, chunkEnd + PADDING_SECONDS);
  const duration = Math.max(0, Math.min(chunkEnd - start, buffer.duration - preRoll));
  return { buffer, preRoll, duration };
}

/** Cache the start of a segment, so that it can play without a request. */
export function prefetchSegment(segment) {
  const request = shouldLoop(segment)
    ? fetchLoop(segment)
    : fetchChunk(segment, segment.start, FIRST_CHUNK_SECONDS);
  // Playing the segment reports the error.
  return request.catch(() => {});
}

/**
 * Play `segments` in sequence. The element `owner` has the class "playing" meanwhile.
 * `onTime(seconds, segmentIndex)` is called on each frame, and without arguments at the end.
 */
export function playSegments(segments, owner, onTime) {
  stopPlayback();
  resumeContext();
  const output = new GainNode(context);
  const playback = { owner, onTime, output, sources: new Set(), timeline: [] };
  currentPlayback = playback;
  output.connect(masterGain);
  owner.classList.add("playing");
  reportTime(playback);
  const [first] = segments;
  (shouldLoop(first) ? scheduleLoop(first, playback) : scheduleSegments(segments, playback))
    .catch((error) => currentPlayback === playback && showError(error))
    .then(() => currentPlayback === playback && stopPlayback());
}

/** Whether `owner`, or if it is omitted, anything, is playing. */
export function isPlaying(owner) {
  return Boolean(currentPlayback) && (!owner || currentPlayback.owner === owner);
}

export function stopPlayback() {
  if (!currentPlayback) return;
  const { owner, onTime, output, sources } = currentPlayback;
  currentPlayback = null;
  output.gain.setTargetAtTime(0, context.currentTime, FADE_TIME_CONSTANT);
  for (const source of sources) source.stop(context.currentTime + 8 * FADE_TIME_CONSTANT);
  setTimeout(() => output.disconnect(), 200);
  owner.classList.remove("playing");
  onTime?.();
}

/** Chunks join without a click only on a sample boundary that is still in the future. */
function alignStartTime(when) {
  const earliest = context.currentTime + context.baseLatency;
  return Math.round(Math.max(when, earliest) * SAMPLE_RATE) / SAMPLE_RATE;
}

async function scheduleLoop(segment, playback) {
  const buffer = await fetchLoop(segment);
  if (currentPlayback !== playback) return;
  const when = alignStartTime(0);
  playback.timeline.push({ when, start: segment.start, index: 0, period: buffer.duration });
  await startSource({ buffer, loop: true }, when, segment.start, playback);
}

async function scheduleSegments(segments, playback) {
  let when = 0;
  let previousEnded, lastEnded;
  segments.forEach(prefetchSegment);
  for (const [index, segment] of segments.entries()) {
    let [start, maxDuration] = [segment.start, FIRST_CHUNK_SECONDS];
    while (start < segment.end - 0.001) {
      // At most two chunks are scheduled at a time.
      await previousEnded;
      const chunk = currentPlayback === playback && (await fetchChunk(segment, start, maxDuration));
      if (currentPlayback !== playback) return;
      when = alignStartTime(when);
      previousEnded = lastEnded;
      lastEnded = startSource({ buffer: trimChunk(chunk) }, when, 0, playback);
      playback.timeline.push({ when, start, index, period: Infinity });
      when += chunk.duration;
      // A chunk that is short of its request is the end of the file.
      if (chunk.duration < maxDuration - 0.05) break;
      [start, maxDuration] = [start + maxDuration, CHUNK_SECONDS];
    }
    when += SEGMENT_GAP_SECONDS;
  }
  await lastEnded;
}

/** Remove a chunk's padding, and fade each end beyond which the audio continues. */
function trimChunk({ buffer, preRoll, duration }) {
  const [offset, sampleCount] = [preRoll, duration].map((time) => Math.round(time * SAMPLE_RATE));
  const { numberOfChannels } = buffer;
  const length = sampleCount + CROSSFADE_SAMPLES;
  const trimmed = new AudioBuffer({ length, numberOfChannels, sampleRate: SAMPLE_RATE });
  for (let channel = 0; channel < numberOfChannels; channel++) {
    const samples = trimmed.getChannelData(channel);
    samples.set(buffer.getChannelData(channel).subarray(offset, offset + length));
    for (let index = 0; index < CROSSFADE_SAMPLES; index++) {
      if (preRoll) samples[index] *= index / CROSSFADE_SAMPLES;
      samples[sampleCount + index] *= 1 - index / CROSSFADE_SAMPLES;
    }
  }
  return trimmed;
}

/** Start a source node, and resolve when it has ended. */
function startSource(options, when, offset, { output, sources }) {
  const source = new AudioBufferSourceNode(context, options);
  source.connect(output);
  source.start(when, offset);
  sources.add(source);
  return new Promise((resolve) => {
    source.onended = () => resolve(sources.delete(source));
  });
}

function reportTime(playback) {
  if (currentPlayback !== playback) return;
  const now = context.currentTime;
  const entry = playback.timeline.findLast(({ when }) => when <= now);
  if (entry) playback.onTime?.((entry.start + now - entry.when) % entry.period, entry.index);
  requestAnimationFrame(() => reportTime(playback));
}

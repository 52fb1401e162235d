// Display formats for numbers, times and paths.

/** Format as `0:01.25`, or with `decimals` 0, as `1:02:03`. */
export function formatTime(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const suffix = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  if (minutes < 60) return `${minutes}:${suffix}`;
  return `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}:${suffix}`;
}

export function formatDuration(seconds) {
  return seconds < 59.5 ? `${seconds.toFixed(seconds < 10 ? 2 : 1)} s` : formatTime(seconds, 0);
}

export function formatRange({ start, end }, decimals = 2) {
  return `${formatTime(start, decimals)} – ${formatTime(end, decimals)}`;
}

export function formatNumber(number) {
  return number.toLocaleString("en", { maximumFractionDigits: 1 });
}

export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(byteCount) {
  const exponent = Math.min(3, Math.floor(Math.log10(Math.max(1, byteCount)) / 3));
  return `${formatNumber(byteCount / 1000 ** exponent)} ${["B", "kB", "MB", "GB"][exponent]}`;
}

/** The last two components of a directory's path. */
export function abbreviatePath(path) {
  return path.split(/[\\/]/).filter(Boolean).slice(-2).join(" / ");
}

/** Format the tempo and the key or root note, as in `124 BPM · F# minor`. */
export function formatMusicalAttributes(attributes) {
  const { bpm, key, root_note } = attributes;
  return joinDetails(bpm && `${formatNumber(bpm)} BPM`, key ?? root_note);
}

/** Format the encoding, as in `FLAC · 44.1 kHz · 24 bit · stereo`. */
export function formatEncoding(attributes) {
  const { codec, sample_rate, bit_depth, channels } = attributes;
  return joinDetails(
    codec?.replace(/^pcm_.*/, "pcm").toUpperCase(),
    sample_rate && `${formatNumber(sample_rate / 1000)} kHz`,
    bit_depth && `${bit_depth} bit`,
    channels && (["mono", "stereo"][channels - 1] ?? `${channels} channels`),
  );
}

/** Join the truthy values with a separator. */
export function joinDetails(...values) {
  return values.filter(Boolean).join(" · ");
}

export function capitalize(text) {
  return text[0].toUpperCase() + text.slice(1);
}

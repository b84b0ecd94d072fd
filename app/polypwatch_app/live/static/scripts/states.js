// A room's states. Each has a sign and words of its own, so none relies on its colour.
// A state with the tone "lost" is one in which assistance has stopped unasked.

export const STATES = {
  live: { label: "✓ Live", tone: "good" },
  starting: { label: "… Starting", tone: "warning", banner: "Assistance is starting" },
  degraded: {
    label: "! Degraded",
    tone: "warning",
    banner: "Markers are late or missing",
    reason: "The server is slow.",
  },
  frozen: { label: "❄ Frozen", tone: "warning", banner: "The picture is frozen" },
  paused: { label: "❚❚ Paused", tone: "warning", banner: "Assistance is paused" },
  unavailable: {
    label: "✕ Unavailable",
    tone: "lost",
    banner: "Assistance is off",
    reason: "The server answers too late, or not at all.",
  },
  no_signal: {
    label: "⊘ No signal",
    tone: "lost",
    banner: "No video signal",
    reason: "Check the cable and the video source.",
    hidesVideo: true,
  },
  no_picture: {
    label: "⊘ No picture",
    tone: "lost",
    banner: "No endoscope picture",
    reason: "Video arrives, but none of it can be analysed.",
    hidesVideo: true,
  },
  disconnected: {
    label: "✕ Disconnected",
    tone: "lost",
    banner: "This page has lost PolypWatch",
    reason: "It keeps trying to reconnect.",
    hidesVideo: true,
  },
};

export const POOR_VIEWS = {
  blurry: "The view is blurred",
  obscured: "The view is soiled",
  outside: "Outside the body",
};

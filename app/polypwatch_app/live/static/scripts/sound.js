// The page's two sounds. Browsers allow sound only once the page has been touched.

const audio = new AudioContext();
for (const gesture of ["pointerdown", "pointerup", "keydown"]) {
  addEventListener(gesture, () => audio.resume());
}

// They differ in pitch, direction, length and timbre, so that neither is taken for the other.
export const NEW_POLYP = { notesHz: [660, 880], stepS: 0.11, type: "sine" };
export const ASSISTANCE_LOST = { notesHz: [440, 349, 262], stepS: 0.24, type: "triangle" };
const NOTE_S = 0.35;

export const isBlocked = () => audio.state !== "running";
export const isMuted = () => localStorage.muted === "yes";

export function toggleMute() {
  localStorage.muted = isMuted() ? "no" : "yes";
}

export function play({ notesHz, stepS, type }) {
  if (isMuted() || isBlocked()) return;
  notesHz.forEach((frequency, index) => {
    const start = audio.currentTime + stepS * index;
    const note = new OscillatorNode(audio, { frequency, type });
    const volume = new GainNode(audio);
    volume.gain.setValueAtTime(0.2, start).exponentialRampToValueAtTime(0.001, start + NOTE_S);
    note.connect(volume).connect(audio.destination);
    note.start(start);
    note.stop(start + NOTE_S);
  });
}

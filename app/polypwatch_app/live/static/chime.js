// Two soft notes. Browsers allow sound only once the page has been touched.

const audio = new AudioContext();
for (const gesture of ["pointerdown", "keydown"]) addEventListener(gesture, () => audio.resume());

export const isBlocked = () => audio.state !== "running";
export const isMuted = () => localStorage.muted === "yes";

export function toggleMute() {
  localStorage.muted = isMuted() ? "no" : "yes";
}

export function chime() {
  if (isMuted() || isBlocked()) return;
  [660, 880].forEach((frequency, index) => {
    const start = audio.currentTime + 0.11 * index;
    const note = new OscillatorNode(audio, { frequency });
    const volume = new GainNode(audio);
    volume.gain.setValueAtTime(0.2, start).exponentialRampToValueAtTime(0.001, start + 0.35);
    note.connect(volume).connect(audio.destination);
    note.start(start);
    note.stop(start + 0.35);
  });
}

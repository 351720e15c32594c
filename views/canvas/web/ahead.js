// Receives the pictures of the steps next to the one on screen, and leaves them for the canvas.

export default function ({ data }) {
  const parcel = JSON.parse(new TextDecoder().decode(data));
  // The canvas may not have started yet, so the parcel waits for it.
  (globalThis.graphwrightParcels ??= new Map()).set(parcel.canvas, parcel);
  document.dispatchEvent(new Event("graphwright-parcel"));
}

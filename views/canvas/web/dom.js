// Builds elements. Text only ever goes in as text nodes, so a name can never become markup.

const ICON_PATHS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  plus: "M5 12h14M12 5v14",
  minus: "M5 12h14",
  overview: "M4 5h4v14H4zM10 5h4v14h-4zM16 5h4v9h-4z",
  fullscreen: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  help: "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4M12 18v.1",
  up: "m6 15 6-6 6 6",
  down: "m6 9 6 6 6-6",
  close: "M7 7l10 10M17 7 7 17",
};

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function fillWith(parent, ...children) {
  const present = children.filter(Boolean);
  parent.replaceChildren(...present);
  parent.hidden = !present.length;
}

export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICON_PATHS[name]);
  return svg;
}

export function textButton(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

export function iconButton(name, label, onclick) {
  return textButton(icon(name), onclick, { className: "icon", title: label, ariaLabel: label });
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Sizes a canvas for the screen's density, and returns a blank context in CSS pixels. */
export function blankContext(canvas, width, height) {
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
  }
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

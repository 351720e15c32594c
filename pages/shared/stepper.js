// The stepper's controls. They answer at once, and ask the server for one step at a time:
// a held key or a dragged slider skips ahead instead of building up a queue. A canvas on the page
// hears which step is awaited, and draws it at once if it was sent ahead.

const PLAY_PAUSE_MS = 900;
const LOST_REQUEST_MS = 5000;
const CHOOSERS = `[role=tab], [role=radio], [type=radio], [type=checkbox], select,
  [role=combobox][aria-expanded=false]`;
const EDITORS = "input, textarea, [role=slider], [role=grid], [contenteditable]";
const ICONS = {
  first: "M6 6h2v12H6zM18 6v12l-8.5-6z",
  previous: "M15.4 7.4 14 6l-6 6 6 6 1.4-1.4L10.8 12z",
  play: "M8 5v14l11-7z",
  pause: "M6 5h4v14H6zM14 5h4v14h-4z",
  next: "M8.6 7.4 10 6l6 6-6 6-1.4-1.4L13.2 12z",
  last: "M16 6h2v12h-2zM6 6v12l8.5-6z",
};
const button = (name, label, hint = "") =>
  `<button class="${name}" aria-label="${label}" title="${label}${hint}">
     <svg viewBox="0 0 24 24"><path d="${ICONS[name]}"/></svg></button>`;
const TEMPLATE = `
  <div class="controls">
    ${button("first", "First step")}${button("previous", "Previous step", " (←)")}
    ${button("play", "Play")}${button("next", "Next step", " (→)")}${button("last", "Last step")}
    <div class="track">
      <svg preserveAspectRatio="none"><path class="ticks"/></svg>
      <input type="range" min="0" aria-label="Step">
    </div>
    <output></output>
    <select></select>
  </div>
  <p class="sentence" aria-live="polite"><b></b><span></span></p>`;

class Stepper {
  constructor(parent) {
    this.root = parent.appendChild(document.createElement("div"));
    this.root.innerHTML = TEMPLATE;
    this.find = (selector) => this.root.querySelector(selector);
    this.asked = null;
    this.playing = false;
    for (const name of ["first", "previous", "next", "last"]) {
      this.find(`.${name}`).onclick = () => this.jump(this[name]());
    }
    this.find(".play").onclick = () => this.togglePlay();
    this.find("input").oninput = (event) => this.jump(this.nearest(Number(event.target.value)));
    this.find("select").onchange = (event) => this.send("filter", event.target.value);
  }

  // With a filter, only its steps are places to stop.
  first() { return this.data.stops?.[0] ?? 0; }
  last() { return this.data.stops?.at(-1) ?? this.data.count; }
  next() {
    const { stops, count } = this.data;
    return stops ? stops.find((n) => n > this.wanted) ?? this.wanted : Math.min(count, this.wanted + 1);
  }
  previous() {
    const { stops } = this.data;
    return stops ? stops.findLast((n) => n < this.wanted) ?? this.wanted : Math.max(0, this.wanted - 1);
  }
  nearest(to) {
    return this.data.stops?.reduce((a, b) => (Math.abs(b - to) < Math.abs(a - to) ? b : a)) ?? to;
  }

  handleKey(event) {
    const move = { ArrowLeft: "previous", ArrowRight: "next" }[event.key];
    const target = event.composedPath()[0];
    const hasModifier = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (event.key === "Tab") this.isFocusByMouse = false;
    if (!move || hasModifier || !this.root.offsetParent || this.needsArrows(target)) return;
    event.preventDefault();
    event.stopPropagation();
    this.jump(this[move]());
  }

  /** Tabs and menus keep the arrow keys only for someone who came to them by keyboard. */
  needsArrows(target) {
    if (!target.closest || target === this.find("input")) return false;
    return target.closest(CHOOSERS) ? !this.isFocusByMouse : Boolean(target.closest(EDITORS));
  }

  jump(to) {
    this.playing = false;
    this.want(to);
  }

  togglePlay() {
    this.playing = !this.playing;
    const isAtEnd = this.next() === this.wanted;
    this.want(!this.playing ? this.wanted : isAtEnd ? this.first() : this.next());
  }

  want(to) {
    clearTimeout(this.timer);
    this.wanted = to;
    this.advance();
  }

  receive(data, send) {
    this.data = data;
    this.send = send;
    if (!this.asked) this.wanted = data.done;
    else if (data.moves !== this.asked.moves) this.asked = null;
    this.offerActions();
    this.advance();
  }

  offerActions() {
    const { actions, action, noun } = this.data;
    const offer = JSON.stringify([actions, action]);
    if (offer === this.offer) return; // An open menu would close at each step that is played.
    this.offer = offer;
    const menu = this.find("select");
    menu.ariaLabel = menu.title = `Stop only at one ${noun}`;
    const options = [["", `Every ${noun}`], ...actions];
    menu.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
    menu.value = action ?? "";
  }

  advance() {
    clearTimeout(this.timer);
    const isWaiting = this.asked && performance.now() - this.asked.at < LOST_REQUEST_MS;
    if (!isWaiting && this.wanted !== this.data.done) {
      this.asked = { moves: this.data.moves, at: performance.now() };
      this.send("move", this.wanted);
    } else if (!isWaiting && this.playing) {
      this.playing = this.next() !== this.wanted;
      if (this.playing) this.timer = setTimeout(() => this.want(this.next()), PLAY_PAUSE_MS);
    }
    this.draw();
    const { key, done } = this.data;
    const step = this.asked || this.wanted !== done ? `${key} ${this.wanted}` : null;
    document.dispatchEvent(new CustomEvent("graphwright-step", { detail: { stepper: key, step } }));
  }

  draw() {
    const { count, done, stops, words, isBrief, unit } = this.data;
    const slider = this.find("input");
    slider.max = count;
    slider.value = this.wanted;
    slider.style.setProperty("--share", `${(100 * this.wanted) / Math.max(1, count)}%`);
    const total = count.toLocaleString("en");
    const output = this.find("output");
    output.textContent = `${unit} ${this.wanted.toLocaleString("en")} of ${total}`;
    output.style.minWidth = `${2 * total.length + unit.length + 3}ch`;
    output.dataset.shown = done;
    this.find(".first").disabled = this.find(".previous").disabled = this.previous() === this.wanted;
    this.find(".last").disabled = this.find(".next").disabled = this.next() === this.wanted;
    const play = this.find(".play");
    play.disabled = !count;
    play.title = play.ariaLabel = this.playing ? "Pause" : "Play";
    this.find(".play path").setAttribute("d", this.playing ? ICONS.pause : ICONS.play);
    this.find(".track svg").setAttribute("viewBox", `0 0 ${Math.max(1, count)} 1`);
    this.find(".ticks").setAttribute("d", (stops ?? []).map((n) => `M${n} 0v1`).join(""));
    const [action, sentence] = words[this.wanted] ?? words[done] ?? [];
    this.find(".sentence").hidden = action === undefined;
    this.find(".sentence").classList.toggle("brief", isBrief);
    this.find(".sentence b").textContent = action;
    this.find(".sentence span").textContent = sentence;
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const stepper = (parentElement.stepper ??= new Stepper(parentElement));
  // This runs again whenever the data changes, with no clean-up in between.
  stepper.listening?.abort();
  const listening = (stepper.listening = new AbortController());
  const options = { capture: true, signal: listening.signal };
  document.addEventListener("keydown", (event) => stepper.handleKey(event), options);
  document.addEventListener("pointerdown", () => (stepper.isFocusByMouse = true), options);
  stepper.receive(data, setTriggerValue);
  return () => {
    clearTimeout(stepper.timer);
    listening.abort();
  };
}

// Sends what the user does to the server, and keeps the keyboard's place when a panel is drawn anew.
"use strict";

const notice = document.getElementById("notice");
const NEAR = 12; // pixels between the pointer and a dot

function act(action, key, value) {
  notice.textContent = "";
  Shiny.setInputValue("action", { action, key, value }, { priority: "event" });
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (button) act(button.dataset.action, button.dataset.key, button.value);
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") upload([...target.files], target.closest(".zone").dataset.use).then(() => (target.value = ""));
  else if (target.dataset.action) act(target.dataset.action, target.dataset.key, target.value);
});

// Uploads

async function upload(files, use) {
  const tooLarge = files.find((file) => file.size > Number(notice.dataset.mostBytes));
  if (tooLarge) return (notice.textContent = `${tooLarge.name} is too large. ${notice.dataset.tooLarge}`);
  const paths = [];
  for (const file of files) {
    notice.textContent = `Copying ${file.name}…`;
    try {
      const response = await fetch(`upload?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
      if (!response.ok) return (notice.textContent = await response.text());
      paths.push(await response.text());
    } catch {
      return (notice.textContent = `${file.name} could not be copied. If it is a folder, drop the files in it.`);
    }
  }
  if (paths.length) act("upload", use, paths);
}

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  upload([...event.dataTransfer.files], event.target.closest(".zone")?.dataset.use ?? "table");
});

// Dots

function nearestDot(figure, event) {
  figure.dots ??= JSON.parse(figure.dataset.points);
  const box = figure.querySelector("img").getBoundingClientRect();
  let nearest = null;
  for (const [left, top, name] of figure.dots) {
    const [x, y] = [(left * box.width) / 100, (top * box.height) / 100];
    const distance = Math.hypot(box.left + x - event.clientX, box.top + y - event.clientY);
    if (distance < (nearest?.distance ?? NEAR)) nearest = { x, y, name, distance };
  }
  return nearest;
}

document.addEventListener("mousemove", (event) => {
  const figure = event.target.closest?.("figure[data-pick]");
  if (!figure) return;
  const [dot, label] = [nearestDot(figure, event), figure.querySelector("span")];
  label.hidden = !dot;
  figure.style.cursor = dot ? "pointer" : "";
  if (!dot) return;
  label.textContent = dot.name;
  Object.assign(label.style, { left: `${dot.x}px`, top: `${dot.y}px` });
});

document.addEventListener("click", (event) => {
  const figure = event.target.matches("img") && event.target.closest("figure[data-pick]");
  const dot = figure && nearestDot(figure, event);
  if (!dot) return;
  place = null;
  act("pick", figure.dataset.pick, dot.name);
  document.getElementById(figure.dataset.pick).scrollIntoView({ block: "nearest", behavior: "smooth" });
});

// The keyboard's place, and how far a table is scrolled

let place = null;
let heading = "";
let scrolled = 0;

function describe(element) {
  const { action, key } = element.dataset;
  return JSON.stringify([element.tagName, action, key, element.tagName === "BUTTON" && element.value]);
}

document.addEventListener("focusin", ({ target }) => {
  place = "key" in target.dataset ? { panel: target.closest(".shiny-html-output"), control: describe(target) } : null;
});
document.addEventListener("scroll", ({ target }) => target.dataset?.key === "table" && (scrolled = target.scrollLeft), true);

new MutationObserver(() => {
  const table = document.querySelector("[data-key=table]");
  if (table) table.scrollLeft = scrolled;
  const title = document.querySelector("main h1");
  const isNewScreen = title && title.parentElement.firstElementChild.textContent + title.textContent !== heading;
  if (isNewScreen) {
    heading = title.parentElement.firstElementChild.textContent + title.textContent;
    scrolled = 0;
    window.scrollTo(0, 0);
    title.focus();
  } else if (place && document.activeElement === document.body) {
    const controls = [...place.panel.querySelectorAll("[data-key]")];
    controls.find((each) => describe(each) === place.control)?.focus({ preventScroll: true });
  }
}).observe(document.body, { childList: true, subtree: true });

$(document).on("shiny:disconnected", () => {
  notice.textContent = "The app does not answer. Reload the page, or start twoviews app again. Your runs are kept.";
});

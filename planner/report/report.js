// Shows the details of whatever is under the pointer. They are set as text, never as markup.
"use strict";
const tip = document.getElementById("tip");
const GAP = 14;

function show(event) {
  const details = event.target.dataset?.tip;
  tip.hidden = !details;
  if (!details) return;
  tip.textContent = details;
  const beside = (at, size, room) => Math.max(0, at + GAP + size > room ? at - GAP - size : at + GAP);
  const x = beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth);
  const y = beside(event.clientY, tip.offsetHeight, document.documentElement.clientHeight);
  tip.style.transform = `translate(${x}px, ${y}px)`;
}

document.addEventListener("pointermove", show);
document.addEventListener("pointerdown", show);
document.addEventListener("scroll", () => { tip.hidden = true; });

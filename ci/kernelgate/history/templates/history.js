const { axes, runs } = JSON.parse(document.getElementById("runs").textContent);

function valueAt(svg, index) {
  const { counts, low, high, unit } = JSON.parse(svg.dataset.readout);
  if (counts) return `${counts.findLast(([start]) => start <= index)[1].toLocaleString("en")} ${unit}`;
  const depth = svg.querySelector(".measured").points[index].y / svg.viewBox.baseVal.height;
  return `${Number((high * (low / high) ** depth).toPrecision(4))} ${unit}`;
}

for (const svg of document.querySelectorAll("svg")) {
  const output = svg.parentElement.querySelector("output");
  svg.addEventListener("pointermove", (event) => {
    const axis = axes[svg.dataset.axis];
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const index = Math.min(axis.length - 1, Math.max(0, Math.round(x)));
    output.textContent = `${valueAt(svg, index)} at ${runs[axis[index]]}`;
  });
  svg.addEventListener("pointerleave", () => (output.textContent = ""));
}

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const caption of document.querySelectorAll("figcaption")) {
    const text = caption.textContent.toLowerCase();
    caption.parentElement.hidden = !words.every((word) => text.includes(word));
  }
});

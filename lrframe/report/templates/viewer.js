const windowChoice = document.getElementById("window");
const MOST_PIXELS_PER_VOXEL = 16;

function addSlices(section, slices) {
  const slider = section.querySelector(".slice"), first = kind => section.querySelector(`img.${kind}`).src;
  const middle = slices[slider.defaultValue];
  middle.input.unshift(first("input"));
  middle.output.unshift(first("output"));
  middle.residual = first("residual");
  function show() {
    const slice = slices[slider.value];
    for (const kind of ["input", "output"]) {
      section.querySelectorAll(`img.${kind}`).forEach(image => { image.src = slice[kind][windowChoice.selectedIndex]; });
    }
    section.querySelector("img.residual").src = slice.residual;
    section.querySelector("output").value = slice.label;
  }
  slider.addEventListener("input", show);
  windowChoice.addEventListener("change", show);
  show();
}

// The four panels of a plane zoom and pan together.
function addZoom(section) {
  const slider = section.querySelector(".zoom"), native = section.querySelector(".native");
  const frame = section.querySelector(".frame"), image = frame.querySelector("img");
  const zoom = () => 2 ** slider.value;
  let focus = [0.5, 0.5], last = null, nativeZoom = 1;
  function show() {
    section.classList.toggle("zoomed", zoom() > 1);
    section.style.setProperty("--zoom", zoom());
    section.style.setProperty("--focus", focus.map(share => `${100 * share}%`).join(" "));
  }
  function fit() {
    const { width, height } = frame.getBoundingClientRect();
    nativeZoom = Math.max(image.naturalWidth / width, image.naturalHeight / height);
    slider.max = Math.log2(Math.max(4, MOST_PIXELS_PER_VOXEL * nativeZoom));
    native.hidden = nativeZoom <= 1;
    show();
  }
  addEventListener("load", fit);
  addEventListener("resize", fit);
  slider.addEventListener("input", show);
  native.addEventListener("click", () => { slider.value = Math.log2(nativeZoom); show(); });
  for (const panel of section.querySelectorAll(".frame")) {
    panel.addEventListener("pointerdown", event => {
      panel.setPointerCapture(event.pointerId);
      last = [event.clientX, event.clientY];
    });
    panel.addEventListener("pointermove", event => {
      if (!panel.hasPointerCapture(event.pointerId) || zoom() === 1) return;
      const now = [event.clientX, event.clientY], size = [panel.clientWidth, panel.clientHeight];
      focus = focus.map((share, axis) => {
        const moved = (now[axis] - last[axis]) / (size[axis] * (zoom() - 1));
        return Math.min(1, Math.max(0, share - moved));
      });
      last = now;
      show();
    });
  }
}

document.querySelectorAll(".plane").forEach((section, index) => {
  addSlices(section, planes[index]);
  addZoom(section);
  const wipe = section.querySelector(".wipe");
  wipe.addEventListener("input", () => section.style.setProperty("--wipe", `${wipe.value}%`));
});

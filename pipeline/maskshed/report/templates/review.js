// A video's page: the timeline seeks, and the command follows the chosen object, frame and box.
const data = JSON.parse(document.getElementById("data").textContent);
const [timeline, canvas, outline, draw] = ["timeline", "canvas", "box", "draw"].map((id) =>
  document.getElementById(id),
);
const video = document.querySelector("video");
// Seeking to a frame's very start may show the one before.
const INTO_FRAME_S = 0.002;
let frame;
let box = null;

const clamp = (share) => Math.min(Math.max(share, 0), 1);

function timeOf(number) {
  const position = number - data.firstFrame;
  return data.times ? data.times[position] : data.start + (position * data.length) / data.frames;
}

function frameAt(time) {
  let [low, high] = [data.firstFrame, data.firstFrame + data.frames - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (timeOf(middle) <= time + INTO_FRAME_S / 4) low = middle;
    else high = middle - 1;
  }
  return low;
}

function show(number) {
  if (number !== frame) {
    box = null;
    if (canvas) canvas.hidden = true;
  }
  frame = number;
  const object = timeline.querySelector(".chosen")?.dataset.object ?? 1;
  timeline.style.setProperty("--at", `${100 * clamp((timeOf(frame) - data.start) / data.length)}%`);
  document.getElementById("position").textContent = `Frame ${frame}`;
  document.getElementById("command").textContent =
    `${data.command} --at ${frame} --box ${object}:${box ?? "X0,Y0,X1,Y1"}`;
}

function seek(number) {
  if (video) video.currentTime = timeOf(number) - data.origin + INTO_FRAME_S;
  show(number);
}

for (const lane of timeline.querySelectorAll(".lane")) {
  lane.onclick = (event) => {
    if (lane.dataset.object) {
      timeline.querySelector(".chosen").classList.remove("chosen");
      lane.classList.add("chosen");
    }
    const graph = event.target.closest("svg")?.getBoundingClientRect();
    if (graph) seek(frameAt(data.start + (data.length * (event.clientX - graph.left)) / graph.width));
    else seek(Number(event.target.dataset.frame ?? frame));
  };
}

if (video) video.ontimeupdate = video.onpause = () => show(frameAt(video.currentTime + data.origin));

if (draw) {
  draw.onclick = () => {
    video?.pause();
    seek(video ? frameAt(video.currentTime + data.origin) : data.shownFrame);
    outline.style.cssText = "";
    canvas.hidden = false;
    canvas.classList.add("drawing");
    canvas.scrollIntoView({ block: "nearest" });
  };
  canvas.onpointerdown = (down) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const extent = (a, b, from, size) => [Math.min(a, b), Math.max(a, b)].map((at) => clamp((at - from) / size));
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => {
      const [x0, x1] = extent(down.clientX, move.clientX, left, width);
      const [y0, y1] = extent(down.clientY, move.clientY, top, height);
      outline.style.inset = [y0, 1 - x1, 1 - y1, x0].map((share) => `${100 * share}%`).join(" ");
      box = [x0 * data.width, y0 * data.height, x1 * data.width, y1 * data.height].map(Math.round).join();
      show(frame);
    };
    canvas.onpointerup = () => {
      canvas.onpointermove = null;
      canvas.classList.remove("drawing");
    };
  };
}

seek(data.shownFrame);

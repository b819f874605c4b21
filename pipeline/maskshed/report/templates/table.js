// The table of videos. Only one page of rows is in the document, so that many thousands stay quick.
const PAGE_ROWS = 100;
const all = JSON.parse(document.getElementById("data").textContent);
const [search, count, previous, next] = ["search", "count", "previous", "next"].map((id) =>
  document.getElementById(id),
);
const collator = new Intl.Collator(undefined, { numeric: true });
let first = 0;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function row(video) {
  const href = `videos/${video.page}.html`;
  const picture = video.picture && element("img", { src: `videos/${video.page}.jpg`, loading: "lazy", alt: "" });
  const number = (text) => element("td", { className: "number" }, text ?? "");
  return element(
    "tr",
    {},
    element("td", { className: "thumbnail" }, picture ? element("a", { href, tabIndex: -1 }, picture) : ""),
    element("td", {}, element("a", { href }, video.video_id), element("div", { className: "note" }, video.error ?? "")),
    element("td", {}, element("span", { className: `status ${video.status}` }, video.status)),
    number(video.frames ? video.frames.toLocaleString() : ""),
    number(video.frames ? video.objects.toLocaleString() : ""),
    number(video.mean_confidence?.toFixed(2)),
    number(video.lowest?.toFixed(2)),
  );
}

function show(from) {
  const words = search.value.toLowerCase().normalize().split(/\s+/);
  const found = all.filter((video) => {
    const text = `${video.video_id} ${video.status} ${video.error ?? ""}`.toLowerCase().normalize();
    return words.every((word) => text.includes(word));
  });
  first = from;
  const shown = found.slice(first, first + PAGE_ROWS);
  document.querySelector("tbody").replaceChildren(...shown.map(row));
  const [a, b, total] = [first + 1, first + shown.length, found.length].map((n) => n.toLocaleString());
  count.textContent = found.length ? `${a} to ${b} of ${total}` : "No videos";
  previous.disabled = first === 0;
  next.disabled = first + PAGE_ROWS >= found.length;
}

const headers = document.querySelectorAll("th[data-key]");
for (const header of headers) {
  header.onclick = () => {
    const { key } = header.dataset;
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    all.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * compare(a[key], b[key]));
    show(0);
  };
}
search.oninput = () => show(0);
previous.onclick = () => show(first - PAGE_ROWS);
next.onclick = () => show(first + PAGE_ROWS);
show(0);

// Sends the drop zone's files as soon as they are chosen, with progress and a way to stop.

const form = document.querySelector("form.drop-zone");
const input = form.querySelector("input[type=file]");
const status = form.querySelector(".upload-status");
const problem = form.querySelector("[role=alert]");

function stop(message) {
  status.hidden = true;
  problem.hidden = !message;
  problem.textContent = message;
  input.value = "";
}

const megabytes = (bytes) => (bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 });

function refusal(files) {
  const bytes = files.reduce((total, file) => total + file.size, 0);
  const { maxBytes, maxFiles } = input.dataset;
  if (bytes > Number(maxBytes)) {
    return `An upload may hold up to ${megabytes(maxBytes)} MB, and this is ${megabytes(bytes)} MB. Zip the files, or send them a few at a time.`;
  }
  if (files.length > Number(maxFiles)) {
    return `An upload may hold up to ${maxFiles} files. Put them in one zip file.`;
  }
  return "";
}

function report(words, share) {
  status.querySelector("strong").textContent = words;
  status.querySelector("progress").value = share;
}

function send() {
  const refused = refusal([...input.files]);
  if (refused) return stop(refused);
  const request = new XMLHttpRequest();
  report("Uploading", 0);
  request.upload.onprogress = ({ loaded, total }) =>
    report(`Uploading: ${megabytes(loaded)} of ${megabytes(total)} MB`, loaded / total);
  request.upload.onload = () => report("Looking at the files", 1);
  request.onload = () => {
    if (request.status === 201) {
      location.assign(request.getResponseHeader("Location"));
    } else if (request.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
      stop(request.responseText);
    } else {
      stop("The server did not take the files. Reload the page and try again.");
    }
  };
  request.onerror = () => stop("The upload broke off. Try again. A folder must be zipped first.");
  request.onabort = () => stop("");
  status.querySelector("button").onclick = () => request.abort();
  status.hidden = false;
  request.open("POST", form.action);
  request.send(new FormData(form));
}

input.addEventListener("change", () => input.files.length && send());
for (const name of ["dragenter", "dragleave", "drop"]) {
  input.addEventListener(name, () => form.classList.toggle("dragging", name === "dragenter"));
}
// The Back button may bring the page back as it was left, in mid-upload.
addEventListener("pageshow", ({ persisted }) => persisted && stop(""));

// Shows a sandbox's HTML or SVG. The frame has no origin, and its policy lets no other script run.

/** These can make a browser look up or visit a host, whatever the policy says. */
const leaky = "link, meta, base, iframe, frame, object, embed, script, template";

addEventListener("message", (event) => {
  if (event.source !== parent || typeof event.data !== "string") return;
  const page = new DOMParser().parseFromString(event.data, "text/html");
  // A form's fields can shadow the methods of the form and of the document.
  const all = (/** @type {string} */ selector) => Document.prototype.querySelectorAll.call(page, selector);
  for (const element of all(`${leaky}, set, animate`)) element.remove();
  for (const link of all("a, area")) {
    for (const { name } of [...link.attributes]) if (/href$|^ping$/.test(name)) link.removeAttribute(name);
  }
  const { body } = document;
  body.replaceChildren(...all("head > style"), ...(all("html > body")[0]?.childNodes ?? []));
  new ResizeObserver(() => parent.postMessage(body.offsetHeight, "*")).observe(body);
});

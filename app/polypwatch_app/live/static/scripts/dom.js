// Small helpers for the document. Text only ever enters it as text.

export const fromTemplate = (id) =>
  document.querySelector(`template#${id}`).content.firstElementChild.cloneNode(true);

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** An unchanged text is left alone, or screen readers would repeat it. */
export function write(element, text) {
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

/** Builds an element's children anew, but only when `content` has changed. */
export function rebuild(element, content, build) {
  const key = JSON.stringify(content);
  if (element.builtFrom === key) return;
  element.builtFrom = key;
  element.replaceChildren(...build(content));
}

/** A text in the colour and with the symbol of a diagnosis. */
export function tag(shape, textContent) {
  const element = make("span", { className: "tag", textContent });
  element.dataset.shape = shape;
  return element;
}

/** An error's text, as a sentence. */
export const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1)}.` : "");

/** A piece of the page that is made from the template of this id. */
export class Component {
  constructor(templateId) {
    this.element = fromTemplate(templateId);
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  write(selector, text) {
    write(this.part(selector), text);
  }

  onClick(selector, action) {
    const button = this.part(selector);
    button.addEventListener("click", () => button.ariaDisabled === "true" || action());
  }
}

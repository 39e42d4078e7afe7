/** The little of the browser that the pages' scripts use. TypeScript's DOM library would leak into Node code. */

export interface PageElement {
  innerHTML: string;
  textContent: string;
  value: string;
  max: string;
  readonly dataset: Record<string, string>;
  readonly content: { cloneNode(deep: true): unknown };
  readonly elements: Record<string, PageElement>;
  querySelector(selector: string): PageElement;
  querySelectorAll(selector: string): Iterable<PageElement>;
  replaceChildren(child: unknown): void;
  addEventListener(type: 'input' | 'click', listener: () => void): void;
}

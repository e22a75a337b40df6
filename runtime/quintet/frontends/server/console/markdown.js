// CommonMark with tables. The parser only gives tokens: elements are made here, so HTML in the text stays text.

import { h, scrolling } from "./dom.js";
import markdownIt from "./vendor/markdown-it.js";

const parser = markdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // or setup.py would be an address
parser.validateLink = () => true; // `link` decides
const SAFE_ADDRESS = /^(https?:\/\/|mailto:)/i;

export const prose = (text) => h(".prose", build(parser.parse(text, {})));

function build(tokens) {
  const open = [[]];
  const openers = [];
  for (const token of tokens) {
    if (token.nesting > 0) {
      openers.push(token);
      open.push([]);
    } else {
      const made = token.nesting < 0 ? container(openers.pop(), open.pop()) : leaf(token);
      open.at(-1).push(made);
    }
  }
  return open[0];
}

function container(token, children) {
  if (token.hidden) return children;
  switch (token.type) {
    case "link_open":
      return link(token.attrGet("href"), children);
    case "heading_open": // below the page's own heading
      return h(`h2.level-${token.tag[1]}`, children);
    case "ordered_list_open":
      return h("ol", { start: token.attrGet("start") ?? 1 }, children);
    case "table_open":
      return scrolling(".table", h("table", children));
    default:
      return h(`${token.tag}.${token.attrGet("style")?.split(":")[1] ?? ""}`, children); // a cell's alignment
  }
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children);
    case "code_inline":
      return h("code", token.content);
    case "fence":
    case "code_block":
      return scrolling("pre", token.content.replace(/\n$/, ""));
    case "softbreak":
    case "hardbreak":
    case "hr":
      return h(token.tag);
    case "image": // loading it would send its address, and whatever that holds, to a stranger
      return link(token.attrGet("src"), `Image: ${token.content}`);
    default:
      return token.content;
  }
}

function link(href, children) {
  if (!SAFE_ADDRESS.test(href)) return [children, h("span.aside", ` (${parser.normalizeLinkText(href)})`)];
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

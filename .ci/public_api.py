"""Prints the public API, one declaration a line, from the pages that `cargo doc` wrote."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<h([34]) class="code-header">(.*?)</h[34]>', re.S
)
# Of the traits that the compiler implements, only these are promised.
AUTO_TRAITS = re.compile(r"^impl(<.*?>)? !?(Send|Sync) for ")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup, flags=re.S).replace("<div", " <div")
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def declarations(page: str) -> Iterator[str]:
    page = page.split('id="blanket-implementations"')[0].split('id="implementors"')[0]
    page, _, automatic = page.partition('id="synthetic-implementations"')
    page, _, traits = page.partition('id="trait-implementations"')
    for item, _, header in DECLARATION.findall(page.split('id="deref-methods')[0]):
        if item or text(header).startswith("pub "):
            yield text(item or header)
    for _, level, header in DECLARATION.findall(traits):
        if level == "3":
            yield text(header)
    yield from filter(AUTO_TRAITS.match, (text(h) for _, _, h in DECLARATION.findall(automatic)))


def main(docs: Path) -> None:
    for path in sorted(docs.glob("callsign*/**/*.*.html")):
        lines = sorted(set(declarations(path.read_text(encoding="utf-8"))))
        if lines:
            name = path.name.split(".")[1]
            print("::".join([*path.parent.relative_to(docs).parts, name]))
            print("".join(f"    {line}\n" for line in lines), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

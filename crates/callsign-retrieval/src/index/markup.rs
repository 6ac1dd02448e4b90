//! Takes the title and the text out of Markdown and HTML.

use encoding_rs::Encoding;
use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Elements whose text a reader does not see, or sees on every page.
const UNSEEN: [&str; 6] = ["nav", "noscript", "script", "style", "svg", "template"];
const BLOCKS: [&str; 20] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "details",
    "div",
    "dl",
    "fieldset",
    "figure",
    "footer",
    "form",
    "header",
    "hr",
    "main",
    "ol",
    "p",
    "pre",
    "section",
    "table",
    "ul",
];
const LINES: [&str; 9] =
    ["br", "caption", "dd", "dt", "figcaption", "li", "option", "summary", "tr"];

/// A document's title, empty if it has none, and its text.
pub(super) type Titled = (String, String);

/// Markdown stays as it is written, which models read well, but for its front matter.
pub(super) fn markdown(source: &str) -> Titled {
    let (mut title, mut body, mut in_heading) = (String::new(), source, false);
    for (event, range) in
        Parser::new_ext(source, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match event {
            Event::Start(Tag::MetadataBlock(_)) if range.start == 0 => {
                body = &source[range.end..];
                if let Some(named) =
                    source[range].lines().find_map(|line| line.strip_prefix("title:"))
                {
                    title = named.trim().trim_matches(['"', '\'']).to_owned();
                    break;
                }
            }
            Event::Start(Tag::Heading { .. }) => in_heading = true,
            Event::Text(text) | Event::Code(text) if in_heading => title += &text,
            Event::End(TagEnd::Heading(_)) => break,
            _ => {}
        }
    }
    (title, body.to_owned())
}

/// The encoding that an HTML page declares.
pub(super) fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&page[..page.len().min(1024)]).to_lowercase();
    let label = head.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    let label = label.split(['"', '\'', ' ', ';', '>', '/']).next()?;
    // Bytes that are UTF-8 never come here, so a page that says so is wrong.
    Encoding::for_label(label.as_bytes())
        .filter(|encoding| encoding.output_encoding() != encoding_rs::UTF_8)
}

/// The text that a browser shows, with headings marked as in Markdown.
pub(super) fn html(source: &str) -> Titled {
    let mut emitter = DefaultEmitter::<()>::default();
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    for Ok(token) in Tokenizer::new_with_emitter(source, emitter) {
        match token {
            Token::StartTag(tag) if tag.self_closing && &**tag.name == b"svg" => {}
            Token::StartTag(tag) => page.tag(&String::from_utf8_lossy(&tag.name), true),
            Token::EndTag(tag) => page.tag(&String::from_utf8_lossy(&tag.name), false),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    let heading = || page.body.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or_default();
    let title = Some(page.title.trim()).filter(|title| !title.is_empty()).unwrap_or_else(heading);
    (title.to_owned(), page.body)
}

#[derive(Default)]
struct Page {
    title: String,
    body: String,
    unseen_depth: usize,
    in_title: bool,
    in_pre: bool,
}

impl Page {
    fn tag(&mut self, name: &str, opens: bool) {
        if UNSEEN.contains(&name) {
            self.unseen_depth =
                if opens { self.unseen_depth + 1 } else { self.unseen_depth.saturating_sub(1) };
        }
        if self.unseen_depth > 0 {
            return;
        }
        match name.as_bytes() {
            b"title" => self.in_title = opens,
            b"pre" => self.in_pre = opens,
            b"td" | b"th" => self.text(" "),
            &[b'h', level @ b'1'..=b'6'] => {
                self.end_with("\n\n");
                if opens {
                    self.body += &format!("{} ", "#".repeat(usize::from(level - b'0')));
                }
            }
            _ if LINES.contains(&name) => self.end_with("\n"),
            _ => {}
        }
        if BLOCKS.contains(&name) {
            self.end_with("\n\n");
        }
    }

    fn end_with(&mut self, breaks: &str) {
        self.body.truncate(self.body.trim_end_matches(' ').len());
        while !self.body.ends_with(breaks) {
            self.body.push('\n');
        }
    }

    fn text(&mut self, text: &str) {
        if self.unseen_depth > 0 {
            return;
        }
        let into = if self.in_title { &mut self.title } else { &mut self.body };
        for c in text.chars() {
            if self.in_pre || !c.is_whitespace() {
                into.push(c);
            } else if !into.ends_with([' ', '\n']) {
                into.push(' ');
            }
        }
    }
}

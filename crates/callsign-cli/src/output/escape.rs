//! Makes visible the characters that a terminal would obey or hide.
//!
//! The escapes are JSON's, so escaped JSON is still the same value.

use std::borrow::Cow;
use std::fmt::Write;

/// Text for one line: every control, invisible and direction-changing character is escaped.
pub(crate) fn line(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Prose. It keeps line breaks and tabs, and the joiners and spaces that some scripts need.
pub(crate) fn block(text: &str) -> Cow<'_, str> {
    let is_kept =
        |c| matches!(c, '\n' | '\t' | '\u{200c}' | '\u{200d}' | '\u{a0}' | '\u{202f}' | '\u{3000}');
    escape(text, |c| !is_kept(c) && is_hidden(c))
}

fn is_hidden(c: char) -> bool {
    match c {
        '\0'..='\u{9f}' => c.is_control(),
        // Marks and letters that draw nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' => true,
        '\u{fe00}'..='\u{fe0e}' | '\u{e0100}'..='\u{e01ef}' => true,
        // The standard library's table of what prints. A first character is held to more, hence the space.
        _ => format!(" {c}").escape_debug().count() > 2,
    }
}

fn escape(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !hidden(c) => shown.push(c),
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            _ => c
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(shown, "\\u{unit:04x}")),
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_obey_or_hide_is_shown() {
        assert_eq!(line("a\x1b[2J\r\n\u{9b}\u{202e}\u{200b}"), r"a\u001b[2J\r\n\u009b\u202e\u200b");
        assert_eq!(block("a\n\tb\r\x07"), "a\n\tb\\r\\u0007");
    }

    #[test]
    fn writing_in_any_script_is_left_alone() {
        let text = "naïve e\u{301} 日本語 हिन्दी שלום ❤️ \"'\\";
        assert_eq!(line(text), text);
    }

    #[test]
    fn escaped_json_is_the_same_value() {
        let text = "\\\u{202e}\u{e0041}\u{7f}\u{2028}";
        let escaped = line(&serde_json::to_string(text).unwrap()).into_owned();
        assert!(escaped.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }
}

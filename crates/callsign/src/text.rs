//! Small helpers for text.

use std::error::Error;

/// Serializes a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Declares an enum without data whose variants have one name each, in text and in JSON.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// The name used in JSON and on the command line.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::ParseNameError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err($crate::ParseNameError::new(text, &[$($text),*])),
                }
            }
        }
    };
}

pub(crate) use {named_enum, serde_as_text};

/// The text names none of an enum's variants.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{text:?} is not one of: {}", expected.join(", "))]
pub struct ParseNameError {
    text: String,
    expected: &'static [&'static str],
}

impl ParseNameError {
    pub(crate) fn new(text: &str, expected: &'static [&'static str]) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Fills `digits` with the lowest digits of a number, in the base of `alphabet`.
pub(crate) fn put_digits<const BASE: usize>(
    digits: &mut [u8],
    alphabet: &[u8; BASE],
    mut number: u128,
) {
    const { assert!(BASE.is_power_of_two()) };
    for digit in digits.iter_mut().rev() {
        *digit = alphabet[number as usize % BASE];
        number /= BASE as u128;
    }
}

/// Writes ASCII text in one piece, which is much faster than formatting its parts.
pub(crate) fn write_ascii(f: &mut std::fmt::Formatter<'_>, text: &[u8]) -> std::fmt::Result {
    f.write_str(std::str::from_utf8(text).map_err(|_| std::fmt::Error)?)
}

/// The longest start of `text` that has at most `bytes` bytes and splits no character.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// An error and its causes on one line.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.ends_with(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

//! The ids that Callsign mints.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Timestamp;
use crate::text::{put_digits, serde_as_text, write_ascii};

/// Crockford's base 32, whose text order is its numeric order.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const DIGITS: usize = 26;
const SHORT_DIGITS: usize = 8;
const RANDOM_BITS: u32 = 76;

/// 52 bits of microseconds, which never repeat or go back in one process, then 76 random bits.
fn mint(now: Timestamp) -> u128 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let next = |last: u64| now.as_micros().max(last + 1);
    let (Ok(last) | Err(last)) =
        LAST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(next(last)));
    u128::from(next(last)) << RANDOM_BITS | rand::random::<u128>() >> (128 - RANDOM_BITS)
}

fn decode(text: &str) -> Option<u128> {
    (text.len() == DIGITS).then_some(())?;
    text.bytes().try_fold(0u128, |bits, byte| {
        let digit = ALPHABET.iter().position(|&letter| letter == byte)?;
        Some(bits.checked_mul(32)? | digit as u128)
    })
}

/// The text is not an id of the expected kind.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{text:?} is not an id: expected `{prefix}` and 26 letters and digits")]
pub struct ParseIdError {
    text: String,
    prefix: &'static str,
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u128);

        impl $name {
            pub(crate) fn mint(now: Timestamp) -> Self {
                Self(mint(now))
            }

            /// The last eight characters, which are random: enough to tell ids apart on a screen.
            pub fn short(&self) -> String {
                let mut digits = [0; SHORT_DIGITS];
                put_digits(&mut digits, ALPHABET, self.0);
                String::from_utf8_lossy(&digits).into_owned()
            }

            #[doc(hidden)]
            pub fn to_bytes(self) -> [u8; 16] {
                self.0.to_be_bytes()
            }

            #[doc(hidden)]
            pub fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(u128::from_be_bytes(bytes))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = [0; $prefix.len() + DIGITS];
                let (prefix, digits) = text.split_at_mut($prefix.len());
                prefix.copy_from_slice($prefix.as_bytes());
                put_digits(digits, ALPHABET, self.0);
                write_ascii(f, &text)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let bits = text.strip_prefix($prefix).and_then(decode);
                bits.map(Self).ok_or_else(|| ParseIdError { text: text.to_owned(), prefix: $prefix })
            }
        }

        serde_as_text!($name);
    };
}

id!(
    /// Callsign's own id of a call: unique, unguessable and ordered by time.
    ///
    /// It stays the same through waits and restarts, so a tool can use it as an idempotency key.
    CallId,
    "call_"
);
id!(
    /// The id of a run: unique, unguessable and ordered by time.
    RunId,
    "run_"
);
id!(
    /// The id of one wait of a call. A call can wait more than once.
    WaitId,
    "wait_"
);

impl RunId {
    pub(crate) const TEXT_BYTES: usize = "run_".len() + DIGITS;

    pub(crate) fn minted_at(self) -> Timestamp {
        Timestamp::from_micros((self.0 >> RANDOM_BITS) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_minted_in_one_instant_keep_their_order_as_text() {
        let now = Timestamp::now();
        let ids: Vec<String> = (0..1000).map(|_| CallId::mint(now).to_string()).collect();
        assert!(ids.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn text_round_trips_and_other_text_is_refused() {
        let id = CallId::mint(Timestamp::now());
        assert_eq!(id.to_string().parse::<CallId>().unwrap(), id);
        assert!(id.to_string().ends_with(&id.short()));
        assert!(id.to_string().parse::<RunId>().is_err());
        assert!("call_zzzzzzzzzzzzzzzzzzzzzzzzzz".parse::<CallId>().is_err());
    }
}

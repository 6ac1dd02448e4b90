//! Reads the values of options. Each function is a clap `value_parser`.

use std::time::Duration;

use callsign::{Json, Metadata, Timestamp};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};

/// `KEY=VALUE`.
pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE".to_owned()),
    }
}

/// `KEY=TEXT`, or `KEY:=JSON` for any other type.
pub(crate) fn value(text: &str) -> Result<(String, Json), String> {
    let (key, value) = pair(text)?;
    match key.strip_suffix(':') {
        Some(key) => Ok((key.to_owned(), json(&value)?)),
        None => Ok((key, value.as_str().into())),
    }
}

/// Any JSON value, or `@FILE` that holds one. Numbers keep their digits.
pub(crate) fn json(text: &str) -> Result<Json, String> {
    let text = match text.strip_prefix('@') {
        Some(file) => &std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read {file}: {error}"))?,
        None => text,
    };
    let text = text.trim_start_matches('\u{feff}');
    text.parse()
        .map_err(|error| format!("not JSON ({error}); text needs its own quotes, as in '\"done\"'"))
}

/// A JSON object.
pub(crate) fn object(text: &str) -> Result<Metadata, String> {
    json(text)?.read().map_err(|_| "expected a JSON object".to_owned())
}

/// A length of time, such as `90s`, `1h30m` or `7d`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().ok();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| "expected a length of time such as 90s, 15m, 1h30m, 7d or 2w".to_owned())
}

/// A time: so long ago, RFC 3339, or a local date with an optional time.
pub(crate) fn time(text: &str) -> Result<Timestamp, String> {
    let ago =
        || duration(text.trim_end_matches("ago").trim_end()).ok().map(|ago| Timestamp::now() - ago);
    let local = || {
        let zoned = text
            .parse::<jiff::civil::DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()?;
        zoned.timestamp().to_string().parse().ok()
    };
    text.parse().ok().or_else(ago).or_else(local).ok_or_else(|| {
        "expected a time such as 2h (ago), 2030-01-31, '2030-01-31 12:00' or 2030-01-31T12:00:00Z".to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_text_unless_it_is_marked_as_json() {
        assert_eq!(value("zip=01234").unwrap().1.as_str(), r#""01234""#);
        assert_eq!(value("n=7").unwrap().1.as_str(), r#""7""#);
        assert_eq!(value("q=a:=b").unwrap().1.as_str(), r#""a:=b""#);
        let (key, number) = value("id:=9007199254740993").unwrap();
        assert_eq!((key.as_str(), number.as_str()), ("id", "9007199254740993"));
        assert!(value("n:=seven").is_err() && value("=x").is_err() && value("x").is_err());
    }

    #[test]
    fn a_duration_needs_a_unit_of_fixed_length() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(duration("2w"), Ok(Duration::from_hours(14 * 24)));
        assert!(["", "30", "-1h", "1 month"].iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn a_time_with_an_offset_is_not_read_as_local() {
        assert_eq!(time("1970-01-01T02:00:01+02:00"), Ok(Timestamp::from_micros(1_000_000)));
        assert!(time("2030-01-31").unwrap() < time("2030-01-31 12:00").unwrap());
        assert!(time("2h ago").unwrap() < time("1h").unwrap());
        assert!(time("01/02/2030").is_err());
    }
}

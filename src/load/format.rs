//! The kinds of text that keys take.

use std::time::Duration;

use super::shape::Format;

pub const ANY: Format = Format { expected: "text", accepts: |_| true };
pub const FILLED: Format =
    Format { expected: "text that is not empty", accepts: |text| !text.trim().is_empty() && !text.contains('\0') };
pub const LINE: Format = Format {
    expected: "one line of text",
    accepts: |text| !text.trim().is_empty() && !text.contains(char::is_control),
};
pub const PHASE: Format = Format { expected: "a phase's name", accepts: |_| true };
pub const NAME: Format =
    Format { expected: "a name of at most 64 letters, digits, `_`, `-`, `.` or `:`", accepts: is_name };
pub const IDENTIFIER: Format =
    Format { expected: "a name of letters, digits and `_` that starts with no digit", accepts: is_identifier };
pub const VARIABLE: Format = Format {
    expected: "a variable's name, with `?` after it if it is optional",
    accepts: |text| is_identifier(text.strip_suffix('?').unwrap_or(text)),
};
pub const WAIT: Format =
    Format { expected: r#"a duration, such as "10s", "15m" or "8h""#, accepts: |text| duration(text).is_some() };
pub const DURATION: Format = Format {
    expected: r#"a duration above zero, such as "90s", "15m" or "8h""#,
    accepts: |text| duration(text).is_some_and(|duration| !duration.is_zero()),
};
pub const SIZE: Format =
    Format { expected: r#"a size, such as "512m" or "4g""#, accepts: |text| bytes(text).is_some() };
pub const GLOB: Format = Format {
    expected: r#"a glob from the project's root, such as "docs/**""#,
    accepts: |text| {
        !text.is_empty() && !text.starts_with('/') && !text.starts_with("../") && globset::Glob::new(text).is_ok()
    },
};
pub const URL: Format = Format {
    expected: "an http or https address",
    accepts: |text| url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
};
pub const HOST: Format = Format {
    expected: r#"a host's name, such as "packages.example.com" or "*.github.com""#,
    accepts: |text| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "*.-_:[]".contains(c)),
};
pub const HEADER: Format = Format {
    expected: r#"a header, such as "Authorization: Bearer {key}""#,
    accepts: |text| !text.contains(char::is_control) && text.split_once(':').is_some_and(|(name, _)| is_name(name)),
};
pub const ROUTE: Format = Format {
    expected: "a path that starts with `/`",
    accepts: |text| text.starts_with('/') && !text.contains(char::is_whitespace),
};

pub fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.chars().count())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c))
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Units are powers of 1024, as Docker's are.
pub fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let power = match unit.to_lowercase().trim_end_matches(['i', 'b']) {
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * 1024_f64.powi(power);
    (1.0..1e18).contains(&bytes).then_some(bytes as u64)
}

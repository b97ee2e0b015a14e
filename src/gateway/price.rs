//! What a model's reply costs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::needs::Price;

/// The providers' list prices: dollars for a million input, cached input and output tokens.
const LIST: &[(&str, [f64; 3])] = &[
    ("claude-fable-5-2", [8.0, 0.2, 40.0]),
    ("claude-fable-5-1", [10.0, 0.25, 50.0]),
    ("claude-fable-5", [10.0, 1.0, 50.0]),
    ("claude-opus-5-6", [4.0, 0.2, 20.0]),
    ("claude-opus-5-5", [4.0, 0.2, 20.0]),
    ("claude-opus-5", [5.0, 0.5, 25.0]),
    ("claude-opus-4-8", [5.0, 0.5, 25.0]),
    ("claude-opus-4-7", [5.0, 0.5, 25.0]),
    ("claude-opus-4-6", [5.0, 0.5, 25.0]),
    ("claude-opus-4-5", [5.0, 0.5, 25.0]),
    ("claude-opus-4-1", [15.0, 1.5, 75.0]),
    ("claude-sonnet-5-6", [2.0, 0.1, 10.0]),
    ("claude-sonnet-5-5", [2.0, 0.1, 10.0]),
    ("claude-sonnet-5", [2.0, 0.2, 10.0]),
    ("claude-sonnet-4-6", [3.0, 0.3, 15.0]),
    ("claude-sonnet-4-5", [3.0, 0.3, 15.0]),
    ("claude-sonnet-4", [3.0, 0.3, 15.0]),
    ("claude-haiku-5-5", [0.1, 0.01, 0.5]),
    ("claude-haiku-4-5", [1.0, 0.1, 5.0]),
    ("gpt-6.3-astra", [8.0, 0.4, 40.0]),
    ("gpt-6.2-astra", [8.0, 0.4, 40.0]),
    ("gpt-6.2-sol", [2.0, 0.1, 10.0]),
    ("gpt-6.1-sol", [2.0, 0.1, 10.0]),
    ("gpt-6-astra", [10.0, 1.0, 50.0]),
    ("gpt-6-sol", [2.0, 0.2, 10.0]),
    ("gpt-6-luna", [0.1, 0.01, 0.5]),
    ("gpt-5.6-luna", [0.2, 0.02, 1.2]),
    ("gpt-5.5", [5.0, 0.5, 30.0]),
    ("gpt-5.4", [2.5, 0.25, 15.0]),
    ("gpt-5.4-mini", [0.75, 0.075, 4.5]),
    ("gpt-5", [1.25, 0.125, 10.0]),
    ("gpt-5-codex", [1.25, 0.125, 10.0]),
];

/// The tokens of one reply, as far as it has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokens {
    pub model: String,
    input: u64,
    cached: u64,
    written: u64,
    /// The part of `written` that is kept for an hour.
    written_long: u64,
    output: u64,
}

impl Tokens {
    /// Takes in a reply or one of its events, from either provider. Returns whether it told of tokens.
    pub fn read(&mut self, event: &Value) -> bool {
        let reply: &Value = event.get("message").or(event.get("response")).unwrap_or(event);
        if let Some(model) = reply["model"].as_str() {
            self.model = crate::text::clip(model, 100);
        }
        let Some(usage) = reply.get("usage").filter(|usage| usage.is_object()) else { return false };
        let count = |paths: &[&str]| paths.iter().find_map(|path| usage.pointer(path)?.as_u64()).unwrap_or(0);
        // OpenAI counts cached tokens among the input; Anthropic beside it.
        let among =
            |name: &str| count(&[&format!("/input_tokens_details/{name}"), &format!("/prompt_tokens_details/{name}")]);
        let (cached, written): (u64, u64) = (among("cached_tokens"), among("cache_write_tokens"));
        // A stream's counts are running totals.
        self.input =
            self.input.max(count(&["/input_tokens", "/prompt_tokens"]).saturating_sub(cached).saturating_sub(written));
        self.cached = self.cached.max(cached).max(count(&["/cache_read_input_tokens"]));
        self.written = self.written.max(written).max(count(&["/cache_creation_input_tokens"]));
        self.written_long = self.written_long.max(count(&["/cache_creation/ephemeral_1h_input_tokens"]));
        self.output = self.output.max(count(&["/output_tokens", "/completion_tokens"]));
        true
    }

    pub fn cost(&self, price: Price) -> f64 {
        // Writing to the cache costs 1.25 times the input price, or twice it for an hour.
        let input: f64 = self.input as f64 + 1.25 * self.written as f64 + 0.75 * self.written_long as f64;
        (input * price.input + self.cached as f64 * price.cached_input + self.output as f64 * price.output) / 1e6
    }
}

pub fn configured(model: &str, prices: &BTreeMap<String, Price>) -> Option<Price> {
    prices.get(model).or(prices.get(undated(model))).copied()
}

/// A newer model is never priced as the older one that its name begins with.
pub fn listed(model: &str) -> Option<Price> {
    let &(_, [input, cached_input, output]) = LIST.iter().find(|(name, _)| *name == undated(model))?;
    Some(Price { input, cached_input, output })
}

/// Without an ending such as `-20250929` or `-2025-08-07`.
fn undated(model: &str) -> &str {
    let is_date = |date: &str| date.len() >= 8 && date.chars().all(|c| c.is_ascii_digit() || c == '-');
    model.find("-20").filter(|at| is_date(&model[at + 1..])).map_or(model, |at| &model[..at])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cost(events: &[Value]) -> Option<f64> {
        let mut tokens = Tokens::default();
        events.iter().for_each(|event| assert!(tokens.read(event)));
        listed(&tokens.model).map(|price| (tokens.cost(price) * 1e6).round())
    }

    #[test]
    fn prices_an_anthropic_stream() {
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 400,
            "cache_creation": {"ephemeral_1h_input_tokens": 200}, "output_tokens": 1});
        let start = json!({"message": {"model": "claude-sonnet-4-5-20250929", "usage": usage}});
        assert_eq!(cost(&[start, json!({"usage": {"output_tokens": 10}})]), Some(300. + 300. + 750. + 1200. + 150.));
    }

    #[test]
    fn prices_an_openai_reply() {
        let usage = json!({"input_tokens": 1200, "input_tokens_details": {"cached_tokens": 1000}, "output_tokens": 10});
        assert_eq!(cost(&[json!({"response": {"model": "gpt-5-2025-08-07", "usage": usage}})]), Some(475.));
    }

    #[test]
    fn guesses_no_price() {
        assert_eq!([listed("claude-opus-5-9"), listed("gpt-5-pro"), listed("")], [None; 3]);
    }
}

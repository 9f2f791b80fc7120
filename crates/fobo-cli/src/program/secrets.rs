//! Keeps command-line secrets out of failure reasons, which are stored and quote the program's
//! output. A usage error or a traceback often repeats the arguments.

use std::path::Path;

use crate::text;

/// A shorter value would match ordinary words of the output.
const MIN_SECRET_LENGTH: usize = 6;
/// From this length, a word with a digit counts as a secret even inside a script.
const MIN_TOKEN_LENGTH: usize = 16;

/// The parts of a command that may be secrets, longest first.
pub struct Redactor(Vec<String>);

impl Redactor {
    /// Selects the values of options and assignments, and other words with digits, unless they are
    /// numbers or the names of files in `directory`.
    pub fn new(command: &[String], directory: &Path) -> Self {
        let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
        let mut secrets = Vec::new();
        let mut follows_flag = false;
        for argument in command.iter().skip(1) {
            for word in argument.split_whitespace() {
                let (key, value) = word.split_once('=').unwrap_or((word, ""));
                let is_token = word == argument || word.len() >= MIN_TOKEN_LENGTH;
                let is_flag = key.starts_with('-');
                secrets.extend(value.split(['=', '&', ';']).chain([value]));
                if !is_flag && (follows_flag || is_token && has_digit(word)) {
                    secrets.push(word);
                }
                // What follows `-c` is a script.
                follows_flag = is_flag && value.is_empty() && word != "-c";
            }
        }
        let secrets = secrets.into_iter().map(|word| word.trim_matches(['"', '\'', ';']));
        let is_secret = |word: &&str| {
            let is_decimal = word.contains('.') && text::parse_number(word).is_ok();
            word.len() >= MIN_SECRET_LENGTH && !is_decimal && !directory.join(word).exists()
        };
        let mut secrets: Vec<String> = secrets.filter(is_secret).map(Into::into).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "***"))
    }
}

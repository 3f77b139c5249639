//! Commands that are run with no shell.

/// Splits a command into words, for `use_shell = false`. Only quotes and backslashes are special.
pub fn split_words(command: &str) -> Result<Vec<String>, SplitError> {
    // `shlex` takes `#` for a comment, so it is hidden as the one byte that no command holds.
    let words = shlex::split(&command.replace('#', "\0")).ok_or(SplitError)?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

/// A command whose quoting does not end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a quotation or escape is not closed")]
pub struct SplitError;

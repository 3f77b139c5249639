//! The statements that a database client is given, in its arguments and on its input.

mod filter;
mod sql;
mod tokens;

use std::sync::LazyLock;

use serde::Deserialize;

use super::callee::subcommand_end;
use super::truth::Truth;
use crate::model::{data, glob};
use crate::programs::catalogue::WordSet;
use crate::programs::invocation::Invocation;
use crate::syntax::words::UNKNOWN;

/// An entry of `data/databases.toml`, which explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DatabaseClient {
    names: WordSet,
    subcommands: Vec<String>,
    language: Language,
    name_quotes: String,
    backslash_escapes: bool,
    hash_comments: bool,
    slash_comments: bool,
    mysql_comments: bool,
    nested_comments: bool,
    dollar_quotes: bool,
    dot_commands: bool,
    optional_semicolons: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Language {
    #[default]
    Sql,
    Redis,
}

#[derive(Deserialize)]
struct KnownClients {
    client: Vec<DatabaseClient>,
}

static KNOWN: LazyLock<KnownClients> = LazyLock::new(|| data::read(data::digest!("databases")));

fn client(name: &str) -> Option<&'static DatabaseClient> {
    KNOWN.client.iter().find(|client| client.names.has(name))
}

pub(crate) fn clients() -> impl Iterator<Item = &'static str> {
    KNOWN.client.iter().flat_map(|client| client.names.iter())
}

/// Whether a program, called like this, takes statements.
pub(crate) fn is_client(invocation: &Invocation, name: &str) -> bool {
    let is_given =
        |words: &String| subcommand_end(invocation, &Vec::from_iter(words.split(' '))).is_ok();
    client(name).is_some_and(|client| {
        client.subcommands.is_empty() || client.subcommands.iter().any(is_given)
    })
}

struct Statement {
    /// In lower case with a space between, less comments, SQL's strings and what is in brackets.
    words: String,
    changes_every_row: Truth,
}

pub(crate) struct Statements {
    all: Vec<Statement>,
    /// Some of the text could not be read, or is only known at run time.
    is_unsure: bool,
}

impl Statements {
    pub fn of(invocation: &Invocation, name: &str) -> Self {
        let standard = DatabaseClient {
            name_quotes: "\"`".to_owned(),
            ..DatabaseClient::default()
        };
        let client = client(name).unwrap_or(&standard);
        let input = invocation.input.and_then(|input| input.text.as_ref());
        let input = input.map(|feed| &*feed.text);
        let arguments = invocation.args.iter().map(|arg| arg.text.as_str());
        let mut found = Self {
            all: Vec::new(),
            is_unsure: arguments.chain(input).any(|text| text.contains(UNKNOWN)),
        };
        match client.language {
            Language::Sql => {
                let files = invocation
                    .args
                    .iter()
                    .filter_map(|arg| arg.content.as_ref());
                let fed = files.map(|feed| &*feed.text).chain(input);
                for text in sql_arguments(invocation).into_iter().chain(fed) {
                    sql::read(text, client, 0, &mut found);
                }
            }
            Language::Redis => found.all = redis_commands(invocation, input),
        }
        found
    }

    /// Whether one of them starts as one of `starts` does, and changes every row if that is wanted.
    pub fn include(&self, starts: &[String], every_row: Option<bool>, may_doubt: bool) -> Truth {
        let test = |statement: &Statement| {
            let is_start = |start: &String| glob::matches(start, &statement.words);
            let by_rows = match every_row {
                None => Truth::Yes,
                Some(true) => statement.changes_every_row,
                Some(false) => statement.changes_every_row.not(),
            };
            by_rows.min(Truth::of(
                starts.is_empty() || starts.iter().any(is_start),
                false,
            ))
        };
        let otherwise = Truth::of(false, self.is_unsure && may_doubt);
        self.all.iter().map(test).fold(otherwise, Truth::max)
    }
}

/// A rule's `statement` as a glob over a statement's words.
pub(crate) fn start_glob(written: &str) -> String {
    spaced(written.split_whitespace()) + "*"
}

fn spaced<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let spaced: String = words.flat_map(|word| [word, " "]).collect();
    spaced.to_lowercase()
}

/// Whether `text` is a name such as `delete-old.sql`, which only starts like a statement.
fn is_compound_name(text: &str) -> bool {
    let rest = text.trim_start_matches(char::is_alphabetic);
    rest.len() < text.len()
        && rest.starts_with(['-', '.', '/'])
        && !rest.contains(char::is_whitespace)
        && !rest.contains("/*")
}

/// Every argument and attached value but names, so that no option has to be known.
fn sql_arguments<'a>(invocation: &'a Invocation) -> Vec<&'a str> {
    let mut texts = Vec::new();
    for arg in invocation.args.iter().skip(1) {
        let text = arg.text.as_str();
        let attached = match text.strip_prefix("--") {
            Some(long) => long
                .split_once('=')
                .filter(|(name, _)| !name.contains(' '))
                .map(|(_, value)| value),
            None => text.strip_prefix('-').and_then(|short| short.get(1..)),
        };
        texts.extend([text].into_iter().chain(attached));
    }
    let values = invocation
        .parsed()
        .flags
        .iter()
        .filter_map(|flag| flag.value);
    let bundled = values.filter(|(_, offset)| *offset > "-e".len());
    texts.extend(bundled.map(|(at, offset)| &invocation.args[at].text[offset..]));
    texts.retain(|text| !is_compound_name(text));
    texts
}

/// The command starts at the first operand. With none, each line of the input is one.
fn redis_commands(invocation: &Invocation, input: Option<&str>) -> Vec<Statement> {
    let (args, parsed) = (invocation.args, invocation.parsed());
    let statement = |words| Statement {
        words,
        changes_every_row: Truth::No,
    };
    // `--cluster call HOST:PORT COMMAND`
    let skipped = usize::from(parsed.flag("--cluster").is_some());
    let mut commands = Vec::new();
    for operand in parsed
        .operands
        .iter()
        .skip(skipped)
        .take(MAX_COMMAND_STARTS)
    {
        commands.push(statement(spaced(
            args[operand.at..].iter().map(|arg| arg.text.as_str()),
        )));
        if !operand.may_be_value {
            return commands;
        }
    }
    for line in input.into_iter().flat_map(str::lines) {
        let words = line
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'']));
        // A number in front repeats the command.
        commands.push(statement(spaced(
            words.skip_while(|word| word.parse::<u64>().is_ok()),
        )));
    }
    commands
}

/// How many operands are tried as the command's start, where each may be an unknown option's value.
const MAX_COMMAND_STARTS: usize = 32;

//! SQL text as words, strings and bracketed groups.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, SnowflakeDialect};
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::DatabaseClient;
use crate::syntax::words::UNKNOWN;

/// Brackets that lie deeper are taken as plain signs.
const MAX_DEPTH: usize = 64;
/// The name that stands for text which only run time can tell.
pub(super) const UNKNOWN_NAME: &str = "__unknown__";
/// The commands of MySQL's client, which end with the line.
const MYSQL_COMMANDS: &str = "charset connect delimiter nopager notee nowarning pager prompt rehash source status system tee use warnings";

#[derive(PartialEq)]
pub(super) enum SqlPiece {
    /// A keyword, a bare name, a number or a sign, in lower case.
    Word(String),
    QuotedName(String),
    Text(String),
    Group(Vec<SqlPiece>),
    /// The end of a statement.
    End,
}

impl SqlPiece {
    /// Empty unless it is a bare word.
    pub fn word(&self) -> &str {
        match self {
            Self::Word(word) => word,
            Self::QuotedName(_) | Self::Text(_) | Self::Group(_) | Self::End => "",
        }
    }
}

/// The crate's own dialects would link its whole parser into the program.
#[derive(Debug)]
struct ClientDialect {
    name_quotes: Vec<char>,
    backslash_escapes: bool,
    hash_comments: bool,
    slash_comments: bool,
    mysql_comments: bool,
    nested_comments: bool,
    dollar_quotes: bool,
}

impl Dialect for ClientDialect {
    /// The tokenizer reads `//` as a comment only for Snowflake, and treats it specially in no other way.
    fn dialect(&self) -> TypeId {
        match self.slash_comments {
            true => TypeId::of::<SnowflakeDialect>(),
            false => TypeId::of::<Self>(),
        }
    }
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }
    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '$'
    }
    fn is_delimited_identifier_start(&self, c: char) -> bool {
        self.name_quotes.contains(&c)
    }
    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.backslash_escapes
    }
    fn supports_hash_comment(&self) -> bool {
        self.hash_comments
    }
    fn requires_single_line_comment_whitespace(&self) -> bool {
        self.mysql_comments
    }
    fn supports_multiline_comment_hints(&self) -> bool {
        self.mysql_comments
    }
    fn supports_nested_comments(&self) -> bool {
        self.nested_comments
    }
    fn supports_string_escape_constant(&self) -> bool {
        self.dollar_quotes
    }
    fn supports_copy_from_stdin_data(&self) -> bool {
        self.dollar_quotes
    }
    fn supports_dollar_placeholder(&self) -> bool {
        !self.dollar_quotes
    }
}

/// The tokens of `text` up to its first fault, and whether it has none.
fn tokenize(text: &str, client: &DatabaseClient) -> (Vec<Token>, bool) {
    let dialect = ClientDialect {
        name_quotes: client.name_quotes.chars().collect(),
        backslash_escapes: client.backslash_escapes,
        hash_comments: client.hash_comments,
        slash_comments: client.slash_comments,
        mysql_comments: client.mysql_comments,
        nested_comments: client.nested_comments,
        dollar_quotes: client.dollar_quotes,
    };
    let mut tokens = Vec::new();
    let read = Tokenizer::new(&dialect, text).tokenize_with_location_into_buf(&mut tokens);
    (
        tokens.into_iter().map(|placed| placed.token).collect(),
        read.is_ok(),
    )
}

/// Respells what the tokenizer does not know: MariaDB's `/*M! ... */`, and the sign that a line such
/// as `DELIMITER //` puts in the place of the semicolon.
fn in_plain_mysql(text: &str) -> String {
    let delimiter = text.lines().find_map(|line| {
        let (command, sign) = line.trim().split_once(' ')?;
        let sign = sign.trim();
        let is_other = sign.chars().all(|c| "/$|".contains(c)) && sign != "/";
        (command.eq_ignore_ascii_case("delimiter") && is_other).then_some(sign)
    });
    text.replace("/*M!", "/*!")
        .replace(delimiter.unwrap_or(";"), ";")
}

pub(super) fn pieces(text: &str, client: &DatabaseClient) -> Vec<SqlPiece> {
    let mut text = text
        .trim_start_matches('\u{feff}')
        .replace(UNKNOWN, UNKNOWN_NAME);
    if client.mysql_comments {
        text = in_plain_mysql(&text);
    }
    let (mut tokens, is_whole) = tokenize(&text, client);
    if !is_whole {
        // A line for the client, such as `\echo don't`, need not close its quotes.
        let for_server = text.lines().map(|line| {
            if line.trim_start().starts_with(['\\', '.']) {
                ";"
            } else {
                line
            }
        });
        tokens = tokenize(&for_server.collect::<Vec<_>>().join("\n"), client).0;
    }
    group(&mut for_server(tokens, client).into_iter(), 0)
}

/// Leaves out spaces and comments. A command to the client ends the statement before it.
fn for_server(tokens: Vec<Token>, client: &DatabaseClient) -> Vec<SqlPiece> {
    let mut pieces = Vec::new();
    let mut tokens = tokens.into_iter().peekable();
    let ends_line = |token: &Token| {
        matches!(
            token,
            Token::Whitespace(Whitespace::Newline | Whitespace::SingleLineComment { .. })
        )
    };
    while let Some(token) = tokens.next() {
        let is_first = matches!(pieces.last(), None | Some(SqlPiece::End));
        let is_for_client = match &token {
            Token::Backslash => true,
            Token::Period => client.dot_commands && is_first,
            Token::Word(word) => {
                client.mysql_comments
                    && is_first
                    && MYSQL_COMMANDS
                        .split(' ')
                        .any(|name| word.value.eq_ignore_ascii_case(name))
            }
            _ => false,
        };
        if is_for_client {
            if let Some(Token::Word(name)) = tokens.peek() {
                match &*name.value {
                    // psql runs what the statement before it selects.
                    "gexec" => pieces.push(SqlPiece::Word("\\gexec".to_owned())),
                    // Only psql's `\g` takes an argument.
                    "g" | "G" if client.backslash_escapes => {
                        tokens.next();
                        pieces.push(SqlPiece::End);
                        continue;
                    }
                    _ => {}
                }
            }
            tokens.find(|token| {
                ends_line(token) || matches!(token, Token::SemiColon | Token::Backslash)
            });
            pieces.push(SqlPiece::End);
            continue;
        }
        pieces.push(match token {
            Token::Whitespace(_) | Token::CopyData { .. } => continue,
            Token::SemiColon => SqlPiece::End,
            Token::Word(word) if word.quote_style.is_some() => SqlPiece::QuotedName(word.value),
            Token::DollarQuotedString(text) => SqlPiece::Text(text.value),
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::NationalStringLiteral(text)
            | Token::EscapedStringLiteral(text) => SqlPiece::Text(text),
            other => SqlPiece::Word(other.to_string().to_lowercase()),
        });
    }
    pieces
}

fn group(flat: &mut impl Iterator<Item = SqlPiece>, depth: usize) -> Vec<SqlPiece> {
    let mut pieces = Vec::new();
    while let Some(piece) = flat.next() {
        match piece.word() {
            "(" if depth < MAX_DEPTH => pieces.push(SqlPiece::Group(group(flat, depth + 1))),
            ")" if depth > 0 => break,
            _ => pieces.push(piece),
        }
    }
    pieces
}

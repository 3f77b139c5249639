//! Finds each statement that SQL text would run, also inside another.

use super::tokens::{self, SqlPiece};
use super::{DatabaseClient, Statement, Statements, filter, spaced};

/// How many strings inside strings are read as statements.
const MAX_DEPTH: usize = 4;
/// The words that can start a statement inside another.
const VERBS: [&str; 9] = [
    "select", "insert", "update", "delete", "drop", "truncate", "alter", "execute", "exec",
];
/// The words after which a block goes on with a statement.
const BEFORE_A_STATEMENT: [&str; 7] = [
    "begin", "then", "else", "loop", "analyze", "analyse", "verbose",
];
/// Statements that name other statements' verbs and run none.
const ONLY_NAMING: [&str; 6] = ["create", "alter", "grant", "revoke", "merge", "show"];
/// What a foreign key can do `ON DELETE` or `ON UPDATE`.
const ON_DELETE: [&str; 4] = ["cascade", "restrict", "set", "no"];
/// How far into a statement `MERGE` is looked for.
const MAX_MERGE_START: usize = 256;

pub(super) fn read(text: &str, client: &DatabaseClient, depth: usize, found: &mut Statements) {
    if depth > MAX_DEPTH {
        found.is_unsure = true;
        return;
    }
    let pieces = tokens::pieces(text, client);
    let ends = |piece: &SqlPiece| {
        *piece == SqlPiece::End || (client.optional_semicolons && piece.word() == "go")
    };
    let mut reader = SqlReader {
        client,
        depth,
        found,
    };
    for statement in pieces.split(ends) {
        reader.sequence(statement);
    }
}

struct SqlReader<'a> {
    client: &'a DatabaseClient,
    depth: usize,
    found: &'a mut Statements,
}

impl SqlReader<'_> {
    /// Reads what lies between two semicolons, where a block or a `WITH` can lead to a statement.
    fn sequence(&mut self, pieces: &[SqlPiece]) {
        let head = pieces.first().map_or("", SqlPiece::word);
        if head == "explain" && !pieces.iter().take(3).any(asks_to_analyze) {
            return self.push(pieces);
        }
        let mut start = 0;
        for at in 1..pieces.len() {
            if self.starts_statement(&pieces[start..], at - start) {
                self.statement(&pieces[start..at]);
                start = at;
            }
        }
        self.statement(&pieces[start..]);
    }

    fn starts_statement(&self, pieces: &[SqlPiece], at: usize) -> bool {
        let (head, before, word) = (pieces[0].word(), &pieces[at - 1], pieces[at].word());
        let next = pieces.get(at + 1);
        let is_function = word == "truncate" && matches!(next, Some(SqlPiece::Group(_)));
        if !VERBS.contains(&word) || is_function {
            return false;
        }
        if self.client.optional_semicolons {
            // `SET NOCOUNT ON` can come before a statement, and `ON DELETE CASCADE` is none.
            let is_clause = match before.word() {
                "on" => next.is_some_and(|next| ON_DELETE.contains(&next.word())),
                "then" => pieces[..at]
                    .iter()
                    .take(MAX_MERGE_START)
                    .any(|it| it.word() == "merge"),
                other => ["for", "before", "after", "of", "or", ","].contains(&other),
            } || ["grant", "revoke", "deny"].contains(&head);
            return !is_clause
                && (head != "alter" || next.is_some_and(|next| next.word() == "table"));
        }
        !ONLY_NAMING.contains(&head)
            && (BEFORE_A_STATEMENT.contains(&before.word())
                || (head == "prepare" && before.word() == "as")
                || (["with", "explain"].contains(&head) && matches!(before, SqlPiece::Group(_))))
    }

    fn statement(&mut self, pieces: &[SqlPiece]) {
        let Some(head) = pieces.first().map(SqlPiece::word) else {
            return;
        };
        self.push(pieces);
        let runs_its_strings = ["do", "execute", "exec", "prepare"].contains(&head)
            || pieces.last().is_some_and(|last| last.word() == "\\gexec");
        if runs_its_strings {
            self.first_string(pieces);
        }
        if head != "create" {
            self.groups(pieces);
        }
    }

    /// Reads the statements in brackets, as in `WITH gone AS (DELETE FROM t RETURNING *)`.
    fn groups(&mut self, pieces: &[SqlPiece]) {
        for piece in pieces {
            match piece {
                SqlPiece::Group(inner) => match inner.first().map_or("", SqlPiece::word) {
                    "with" | "select" | "insert" | "update" | "delete" if inner.len() > 2 => {
                        self.sequence(inner)
                    }
                    _ => self.groups(inner),
                },
                SqlPiece::Word(_) | SqlPiece::QuotedName(_) | SqlPiece::Text(_) | SqlPiece::End => {
                }
            }
        }
    }

    /// Reads the code in `EXECUTE '...'`. What is joined on to it is not known.
    fn first_string(&mut self, pieces: &[SqlPiece]) -> bool {
        pieces.iter().enumerate().any(|(at, piece)| match piece {
            SqlPiece::Text(text) => {
                let is_joined = pieces
                    .get(at + 1)
                    .is_some_and(|next| ["||", "+"].contains(&next.word()));
                let rest = if is_joined { tokens::UNKNOWN_NAME } else { "" };
                read(
                    &format!("{text}{rest}"),
                    self.client,
                    self.depth + 1,
                    self.found,
                );
                true
            }
            SqlPiece::Group(inner) => self.first_string(inner),
            SqlPiece::Word(_) | SqlPiece::QuotedName(_) | SqlPiece::End => false,
        })
    }

    fn push(&mut self, pieces: &[SqlPiece]) {
        let words = pieces.iter().map(|piece| match piece {
            SqlPiece::Word(word) | SqlPiece::QuotedName(word) => word,
            SqlPiece::Text(_) => "''",
            SqlPiece::Group(_) => "()",
            SqlPiece::End => ";",
        });
        self.found.all.push(Statement {
            words: spaced(words).replace(" . ", "."),
            changes_every_row: filter::changes_every_row(pieces),
        });
    }
}

/// `EXPLAIN ANALYZE` runs its statement.
fn asks_to_analyze(piece: &SqlPiece) -> bool {
    match piece {
        SqlPiece::Group(options) => options.iter().any(asks_to_analyze),
        SqlPiece::Word(word) => word == "analyze" || word == "analyse",
        SqlPiece::QuotedName(_) | SqlPiece::Text(_) | SqlPiece::End => false,
    }
}

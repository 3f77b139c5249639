//! Cuts shell text into words and operators.
//!
//! `rable` does not give the inside of every word, leaves here-doc bodies unread and recurses
//! without bound. So words and here-docs are read here, under a depth limit, and `rable` gets a
//! skeleton in which each is a numbered token: `cat <<E | grep "$x"` is `w0 <<< w1 | w2 w3`.

use std::ops::Range;

use super::ast::{Command, Part, Word};
use super::error::{MAX_DEPTH, ParseError, ParseResult};
use super::grammar::Skeleton;
use super::quoting::WordPlace;

/// Reserved words after which a command starts.
const LEADERS: &[&str] = &[
    "if", "then", "elif", "else", "while", "until", "do", "{", "!", "time", "coproc",
];
const OTHER_RESERVED: &[&str] = &[
    "fi", "done", "}", "for", "select", "case", "in", "esac", "function",
];
/// Longest first.
const OPERATORS: &[&str] = &[
    "<<<", "<<-", "&>>", ";;&", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "&&", "||", "|&", ";;",
    ";&", "<", ">", "|", "&", ";", "(", ")", "\n",
];

pub(super) struct Scanner<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: usize,
    /// Where to point, when `text` is a rewritten piece of the command.
    pub stands_for: Option<Range<usize>>,
}

/// What a `)` would close.
#[derive(PartialEq)]
enum Open {
    Parenthesis,
    CaseSubject,
    CasePattern,
    CaseBody,
}

/// What the next word would be.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expect {
    #[default]
    Command,
    /// A command's name, after an assignment or a redirection. It is no reserved word.
    Program,
    /// The name after `function`.
    Name,
    /// A command after `coproc`, or the name before a compound one.
    Coprocess,
    /// The word after `case`.
    Subject,
    /// What follows `for`.
    Header,
    /// What follows a loop's variable.
    List,
    Argument,
}

struct HereDoc {
    word: usize,
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
}

/// One script, or the inside of one substitution, while it is being read.
#[derive(Default)]
struct Script {
    skeleton: Skeleton,
    open: Vec<Open>,
    here_docs: Vec<HereDoc>,
    expect: Expect,
    after_time: bool,
    /// Whether `time` has come, with only `!` and options since.
    is_timed: bool,
    in_substitution: bool,
}

pub(crate) fn parse(text: &str, depth: usize) -> ParseResult<Command> {
    Scanner {
        text,
        at: 0,
        depth,
        stands_for: None,
    }
    .script(false)
}

impl<'a> Scanner<'a> {
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        self.at += if found { prefix.len() } else { 0 };
        found
    }

    pub fn span_from(&self, start: usize) -> Range<usize> {
        self.stands_for.clone().unwrap_or(start..self.at)
    }

    /// A scanner of part of the text.
    pub fn within(&self, range: Range<usize>) -> Self {
        let stands_for = self.stands_for.clone();
        Self {
            text: &self.text[..range.end],
            at: range.start,
            depth: self.depth,
            stands_for,
        }
    }

    /// A scanner of `text`, which is what the shell makes of the bytes from `start` to here.
    pub fn rewritten<'b>(&self, text: &'b str, start: usize) -> Scanner<'b> {
        Scanner {
            text,
            at: 0,
            depth: self.depth,
            stands_for: Some(self.span_from(start)),
        }
    }

    /// Reads to the end of the text, or past the `)` that ends a substitution.
    pub fn script(&mut self, in_substitution: bool) -> ParseResult<Command> {
        let start = self.at;
        let mut script = Script {
            in_substitution,
            ..Script::default()
        };
        loop {
            self.skip_blanks();
            if self.rest().is_empty() {
                if in_substitution {
                    return Err(unclosed("(", start));
                }
                break;
            }
            if in_substitution && script.open.is_empty() && self.eat(")") {
                break;
            }
            self.token(&mut script)?;
            if self.depth + script.open.len() > MAX_DEPTH {
                return Err(ParseError::too_deep());
            }
        }
        script.skeleton.parse(self.text, self.depth)
    }

    /// Skips spaces, joined lines and a comment.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    fn token(&mut self, script: &mut Script) -> ParseResult<()> {
        let start = self.at;
        let rest = self.rest();
        let in_pattern = script.open.last() == Some(&Open::CasePattern);
        let at_command = script.is_at_command() && !in_pattern;
        if (at_command || script.expect == Expect::Header && rest.starts_with('('))
            && let Some(parts) = self.test_or_arithmetic()?
        {
            script.skeleton.compound(
                Word {
                    parts,
                    span: self.span_from(start),
                },
                start,
            );
            script.expect = Expect::Command;
        } else if at_command && rest.starts_with("!(") {
            self.at += 1;
            script.skeleton.token("!", start);
        } else if let Some((operator, after)) = operator_at(rest) {
            self.at = self.text.len() - after.len();
            self.operator(operator, start, script)?;
        } else {
            let word = self.word_in(match at_command || script.expect == Expect::Program {
                true => WordPlace::Assignment,
                false => WordPlace::Argument,
            })?;
            script.word(word, start, self.rest());
        }
        Ok(())
    }

    fn operator(&mut self, operator: &str, start: usize, script: &mut Script) -> ParseResult<()> {
        (script.after_time, script.is_timed) = (false, false);
        if operator.contains(['<', '>']) {
            if script.is_at_command() {
                script.expect = Expect::Program;
            }
            return self.redirection(operator, start, script);
        }
        script.expect = Expect::Command;
        script.skeleton.token(operator, start);
        match (operator, script.open.last_mut()) {
            // A pattern follows, even if it is `esac`.
            ("(" | "|", Some(Open::CasePattern)) => script.expect = Expect::Argument,
            ("(", _) => script.open.push(Open::Parenthesis),
            (")", Some(open @ Open::CasePattern)) => *open = Open::CaseBody,
            (")", Some(Open::Parenthesis)) => drop(script.open.pop()),
            (")", _) => return Err(ParseError::Syntax("unexpected `)`".into(), start)),
            (";;" | ";&" | ";;&", Some(open @ Open::CaseBody)) => *open = Open::CasePattern,
            ("\n", _) => {
                for here_doc in std::mem::take(&mut script.here_docs) {
                    let body = self.here_doc_body(&here_doc, script.in_substitution)?;
                    script.skeleton.replace(here_doc.word, body);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn redirection(
        &mut self,
        operator: &str,
        start: usize,
        script: &mut Script,
    ) -> ParseResult<()> {
        self.skip_blanks();
        let mut target = self.word()?;
        if target.parts.is_empty() {
            return Err(ParseError::Syntax(
                format!("nothing follows `{operator}`"),
                start,
            ));
        }
        if !matches!(operator, "<<" | "<<-") {
            script.skeleton.token(operator, start);
            script.skeleton.word(target, start);
            return Ok(());
        }
        let delimiter = target.written();
        let quoted = target
            .parts
            .drain(..)
            .any(|part| matches!(part, Part::Quoted(_)));
        script.skeleton.token("<<<", start);
        let word = script.skeleton.word(target, start);
        script.here_docs.push(HereDoc {
            word,
            delimiter,
            quoted,
            strips_tabs: operator == "<<-",
        });
        Ok(())
    }

    fn here_doc_body(&mut self, here_doc: &HereDoc, in_substitution: bool) -> ParseResult<Word> {
        let start = self.at;
        let mut body = String::new();
        while !self.rest().is_empty() {
            if here_doc.strips_tabs {
                while self.eat("\t") {}
            }
            // Bash lets the `)` of a substitution share the delimiter's line.
            let after = self.rest().strip_prefix(&here_doc.delimiter);
            if in_substitution
                && after.is_some_and(|after| after.trim_start_matches([' ', '\t']).starts_with(')'))
            {
                self.at += here_doc.delimiter.len();
                break;
            }
            let line_start = body.len();
            self.here_doc_line(&mut body, here_doc.quoted);
            if body[line_start..] == here_doc.delimiter {
                body.truncate(line_start);
                break;
            }
            body.push('\n');
        }
        let parts = if here_doc.quoted {
            vec![Part::Quoted(body)]
        } else if self.text[start..].starts_with(&body) {
            self.within(start..start + body.len()).expandable()?
        } else {
            self.rewritten(&body, start).expandable()?
        };
        Ok(Word {
            parts,
            span: self.span_from(start),
        })
    }

    fn here_doc_line(&mut self, into: &mut String, quoted: bool) {
        loop {
            let line = self.rest().split('\n').next().unwrap_or_default();
            self.at += line.len();
            into.push_str(line);
            let backslashes = line.len() - line.trim_end_matches('\\').len();
            if !self.eat("\n") || quoted || backslashes.is_multiple_of(2) {
                return;
            }
            into.pop();
        }
    }

    /// Reads `((...))` or `[[ ... ]]` if one starts here.
    fn test_or_arithmetic(&mut self) -> ParseResult<Option<Vec<Part>>> {
        let start = self.at;
        if !self
            .rest()
            .strip_prefix("[[")
            .is_some_and(|after| after.starts_with([' ', '\t', '\n', '(']))
        {
            return self.arithmetic();
        }
        self.at += 2;
        let (mut parts, mut place) = (Vec::new(), WordPlace::Test);
        loop {
            self.skip_blanks();
            if self.rest().is_empty() {
                return Err(unclosed("[[", start));
            }
            let word = self.word_in(place)?;
            place = if word.bare() == Some("=~") {
                WordPlace::Regex
            } else {
                WordPlace::Test
            };
            match word.bare() {
                Some("]]") => return Ok(Some(parts)),
                None if word.parts.is_empty() => self.at += usize::from(!self.rest().is_empty()),
                _ => parts.extend(word.parts),
            }
        }
    }
}

impl Script {
    fn is_at_command(&self) -> bool {
        matches!(self.expect, Expect::Command | Expect::Coprocess)
    }

    fn word(&mut self, word: Word, start: usize, rest: &str) {
        let bare = word.bare().unwrap_or_default();
        if rest.starts_with(['<', '>']) && is_descriptor(bare) {
            // `{name}>` opens some descriptor above 9.
            self.skeleton
                .descriptor(if bare.starts_with('{') { "10" } else { bare });
            return;
        }
        let at_command = self.is_at_command();
        if std::mem::take(&mut self.after_time) && matches!(bare, "-p" | "--") {
            self.after_time = bare == "-p";
            return;
        }
        // `rable` takes neither a third `!` nor a second `time`, and they change nothing that runs.
        let next = rest.trim_start_matches([' ', '\t']);
        // `time` is the program, and not the reserved word, after a pipe and in `time -f FORMAT`.
        let is_own_option = |option: &&str| {
            next.strip_prefix(option)
                .is_some_and(|after| after.is_empty() || after.starts_with([' ', '\t', '\n', ';']))
        };
        let has_other_option = next.starts_with('-') && !["-p", "--"].iter().any(is_own_option);
        let is_time_program =
            bare == "time" && (self.skeleton.ends_with_pipe() || has_other_option);
        let is_time = at_command && bare == "time" && !is_time_program;
        self.after_time = is_time;
        let was_timed = self.is_timed;
        self.is_timed = is_time || was_timed && bare == "!";
        if at_command && bare == "!" && next.starts_with("! ") || is_time && was_timed {
            return;
        }
        let is_reserved = match self.expect {
            Expect::List => matches!(bare, "in" | "do"),
            _ => at_command && (LEADERS.contains(&bare) || OTHER_RESERVED.contains(&bare)),
        };
        self.expect = match (bare, self.open.last_mut()) {
            ("in", Some(open @ Open::CaseSubject)) if self.expect != Expect::Subject => {
                *open = Open::CasePattern;
                self.skeleton.token(bare, start);
                // Without this, `rable` takes the `esac` of an empty `case` for a pattern.
                self.skeleton.token("\n", start);
                self.expect = Expect::Command;
                return;
            }
            ("esac", Some(Open::CasePattern | Open::CaseBody)) if at_command => {
                self.open.pop();
                Expect::Command
            }
            (_, Some(Open::CaseSubject | Open::CasePattern)) => {
                self.skeleton.word(word, start);
                self.expect = Expect::Argument;
                return;
            }
            ("case", _) if at_command => {
                self.open.push(Open::CaseSubject);
                Expect::Subject
            }
            ("for" | "select", _) if at_command => Expect::Header,
            _ if self.expect == Expect::Header => Expect::List,
            ("do", _) if self.expect == Expect::List => Expect::Command,
            ("coproc", _) if at_command => Expect::Coprocess,
            ("function", _) if at_command => Expect::Name,
            ("fi" | "done" | "}", _) if at_command => Expect::Command,
            _ if is_time_program => {
                self.skeleton.word(word, start);
                self.expect = Expect::Argument;
                return;
            }
            _ if self.expect == Expect::Name || (at_command && LEADERS.contains(&bare)) => {
                Expect::Command
            }
            _ if (at_command || self.expect == Expect::Program) && word.is_assignment() => {
                Expect::Program
            }
            _ if self.expect == Expect::Coprocess => Expect::Command,
            _ => Expect::Argument,
        };
        if is_reserved {
            self.skeleton.token(bare, start);
        } else {
            self.skeleton.word(word, start);
        }
    }
}

/// The operator that `text` starts with, and what follows it. A joined line can lie inside it.
fn operator_at(text: &str) -> Option<(&'static str, &str)> {
    let is_word = !text.starts_with(['<', '>', '&', '|', ';', '(', ')', '\n']);
    if is_word || text.starts_with("<(") || text.starts_with(">(") {
        return None;
    }
    OPERATORS.iter().find_map(|&operator| {
        let after = operator.chars().try_fold(text, |rest, next| {
            rest.trim_start_matches("\\\n").strip_prefix(next)
        });
        Some((operator, after?))
    })
}

fn is_descriptor(word: &str) -> bool {
    match word
        .strip_prefix('{')
        .and_then(|word| word.strip_suffix('}'))
    {
        Some(name) => !name.is_empty() && super::ast::name_length(name) == name.len(),
        None => (1..10).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

pub(super) fn unclosed(what: &str, at: usize) -> ParseError {
    ParseError::Syntax(format!("`{what}` is never closed"), at)
}

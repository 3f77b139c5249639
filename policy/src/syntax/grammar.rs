//! Has `rable` arrange a script's tokens into commands.

use std::sync::Arc;

use rable::{ListOperator, Node, NodeKind};

use super::ast::{Command, Compound, Flow, Link, Part, Redirect, Repeats, Word};
use super::error::{MAX_DEPTH, ParseError, ParseResult};

/// The most operators and reserved words in one script.
const MAX_TOKENS: usize = 100_000;
/// `rable` recurses once for each link of a list, and deeper for each level of nesting, which it
/// stops at 1,000. These bound its stack in a debug build.
const STACK_PER_TOKEN: usize = 2 << 10;
const STACK_PER_OPENING: usize = 32 << 10;
const MOST_OPENINGS: usize = 1000;
/// A script that could need more stack than this is parsed on a thread of its own.
const STACK_AT_HAND: usize = 512 << 10;
/// `rable`'s nodes are large, so a long script is given to it in runs of lines of about this size.
const BYTES_AT_ONCE: usize = 2 << 10;
const UNKNOWN_SYNTAX: &str = "this syntax";

/// A script with each word replaced by a numbered token.
#[derive(Default)]
pub(super) struct Skeleton {
    text: String,
    words: Vec<Word>,
    /// Where each token starts, in `text` and in the source.
    positions: Vec<(usize, usize)>,
    tokens: usize,
    openings: usize,
}

impl Skeleton {
    pub fn token(&mut self, token: &str, source: usize) {
        if token == "\n" && self.text.ends_with("\n ") {
            return;
        }
        self.positions.push((self.text.len(), source));
        self.tokens += if token == "elif" { 4 } else { 1 };
        let opens = [
            "(", "{", "if", "while", "until", "for", "select", "case", "function", "coproc",
        ];
        self.openings += usize::from(opens.contains(&token));
        self.text.push_str(token);
        self.text.push(' ');
    }

    pub fn ends_with_pipe(&self) -> bool {
        self.text.ends_with(" | ") || self.text.ends_with(" |& ")
    }

    pub fn descriptor(&mut self, number: &str) {
        self.text.push_str(number);
    }

    pub fn word(&mut self, mut word: Word, source: usize) -> usize {
        word.parts.shrink_to_fit();
        self.positions.push((self.text.len(), source));
        self.text += &format!("w{} ", self.words.len());
        self.words.push(word);
        self.words.len() - 1
    }

    /// Adds a test or an arithmetic command.
    pub fn compound(&mut self, word: Word, source: usize) {
        self.text.push_str("((");
        self.word(word, source);
        self.text.push_str(")) ");
    }

    pub fn replace(&mut self, index: usize, word: Word) {
        self.words[index] = word;
    }

    pub fn parse(mut self, source: &str, depth: usize) -> ParseResult<Command> {
        if self.tokens > MAX_TOKENS {
            return Err(ParseError::Limit(format!(
                "has more than {MAX_TOKENS} operators"
            )));
        }
        let stack =
            self.tokens * STACK_PER_TOKEN + self.openings.min(MOST_OPENINGS) * STACK_PER_OPENING;
        let mut parse = move || self.script(source, depth);
        if stack <= STACK_AT_HAND {
            return parse();
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(stack + (2 << 20));
            let parsed = thread
                .spawn_scoped(scope, parse)
                .ok()
                .and_then(|thread| thread.join().ok());
            parsed.unwrap_or_else(|| {
                Err(ParseError::Limit(
                    "needs a thread that could not be had".into(),
                ))
            })
        })
    }

    fn script(&mut self, source: &str, depth: usize) -> ParseResult<Command> {
        let text = std::mem::take(&mut self.text);
        let (mut items, mut start, mut length) = (Vec::new(), 0, BYTES_AT_ONCE);
        while start < text.len() {
            let end = line_end(&text, start + length);
            match rable::parse(&text[start..end], false) {
                Ok(nodes) => {
                    items.append(&mut self.items(&nodes, depth)?);
                    (start, length) = (end, BYTES_AT_ONCE);
                }
                Err(error) if error.message().contains("depth") => {
                    return Err(ParseError::too_deep());
                }
                // The cut may be inside a compound command.
                Err(_) if end < text.len() => length = (end - start) * 4,
                Err(error) => return Err(self.syntax_error(start + error.pos(), source)),
            }
        }
        // A word that found no place in the tree was in a node that this file does not know.
        if let Some(word) = self.words.iter().find(|word| !word.parts.is_empty()) {
            let unread = vec![Word::unread(&word.written())];
            items.push((Command::Simple(unread, Vec::new()), Link::Then));
        }
        Ok(Command::List(items))
    }

    fn syntax_error(&self, at: usize, source: &str) -> ParseError {
        let token = self.positions.iter().find(|(position, _)| *position >= at);
        let start = token.map_or(source.len(), |(_, start)| *start);
        let near = source[start..]
            .split_whitespace()
            .next()
            .unwrap_or_default();
        let message = match &near[..near.floor_char_boundary(40)] {
            "" => "the text ends too early".to_owned(),
            near => format!("unexpected `{near}`"),
        };
        ParseError::Syntax(message, start)
    }

    /// Takes the word that a token stands for. A reserved word in an argument's place stands for itself.
    fn take(&mut self, token: &str) -> Word {
        let index = token
            .trim()
            .strip_prefix('w')
            .and_then(|number| number.parse::<usize>().ok());
        match index.and_then(|index| self.words.get_mut(index)) {
            Some(word) => std::mem::take(word),
            None => Word {
                parts: vec![Part::Bare(token.to_owned())],
                span: 0..0,
            },
        }
    }

    fn words<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Vec<Word> {
        let words = nodes.into_iter().map(|node| match &node.kind {
            NodeKind::Word { value, .. } => self.take(value),
            _ => Word::unread(UNKNOWN_SYNTAX),
        });
        words.collect()
    }

    fn redirects(&mut self, nodes: &[Node]) -> Vec<Redirect> {
        let redirects = nodes.iter().filter_map(|node| match &node.kind {
            NodeKind::Redirect { op, target, fd, .. } => Some(Redirect {
                descriptor: (*fd >= 0).then_some(*fd),
                operator: op.clone(),
                target: self.words([&**target]).pop()?,
            }),
            _ => None,
        });
        // `|&` adds a `2>&1` that nobody wrote.
        redirects
            .filter(|redirect| !redirect.target.span.is_empty() || redirect.operator != ">&")
            .collect()
    }

    fn sequence<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n Node, IntoIter: DoubleEndedIterator>,
        depth: usize,
    ) -> ParseResult<Command> {
        self.items(nodes, depth).map(Command::List)
    }

    /// Flattens lists, which `rable` nests once for each link.
    fn items<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n Node, IntoIter: DoubleEndedIterator>,
        depth: usize,
    ) -> ParseResult<Vec<(Command, Link)>> {
        let mut pending: Vec<_> = nodes
            .into_iter()
            .rev()
            .map(|node| (node, Link::Then))
            .collect();
        let mut items = Vec::new();
        while let Some((node, last)) = pending.pop() {
            let NodeKind::List { items: inner } = &node.kind else {
                items.push((self.command(node, depth)?, last));
                continue;
            };
            pending.extend(inner.iter().rev().map(|item| {
                let link = item.operator.map_or(last, |operator| match operator {
                    ListOperator::And => Link::And,
                    ListOperator::Or => Link::Or,
                    ListOperator::Semi => Link::Then,
                    ListOperator::Background => Link::Background,
                });
                (&item.command, link)
            }));
        }
        Ok(items)
    }

    fn command(&mut self, mut node: &Node, depth: usize) -> ParseResult<Command> {
        if depth > MAX_DEPTH {
            return Err(ParseError::too_deep());
        }
        let mut is_negated = false;
        while let NodeKind::Negation { pipeline } | NodeKind::Time { pipeline, .. } = &node.kind {
            is_negated ^= matches!(node.kind, NodeKind::Negation { .. });
            node = pipeline;
        }
        let command = match &node.kind {
            NodeKind::List { .. } => self.sequence([node], depth + 1)?,
            NodeKind::Command {
                words, redirects, ..
            } => Command::Simple(self.words(words), self.redirects(redirects)),
            NodeKind::Pipeline { commands, .. } => {
                let stages = commands
                    .iter()
                    .filter(|stage| !matches!(stage.kind, NodeKind::Redirect { .. }));
                Command::Pipeline(
                    stages
                        .map(|stage| self.command(stage, depth))
                        .collect::<ParseResult<_>>()?,
                )
            }
            NodeKind::Function { name, body } => Command::Function(
                self.take(name).written(),
                Arc::new(self.command(body, depth + 1)?),
            ),
            NodeKind::Coproc { name, command } => {
                name.iter().for_each(|name| drop(self.take(name)));
                Command::List(vec![(self.command(command, depth + 1)?, Link::Background)])
            }
            _ => Command::Compound(self.compound_command(node, depth + 1)?),
        };
        Ok(match is_negated {
            true => Command::Negated(Box::new(command)),
            false => command,
        })
    }

    fn compound_command(&mut self, node: &Node, depth: usize) -> ParseResult<Box<Compound>> {
        let (mut words, mut variable) = (Vec::new(), None);
        let (mut conditions, mut repeats) = (Vec::new(), Repeats::Never);
        let (flow, arms, redirects): (_, Vec<Vec<&Node>>, &[Node]) = match &node.kind {
            NodeKind::BraceGroup { body, redirects } => (Flow::Group, vec![vec![body]], redirects),
            NodeKind::Subshell { body, redirects } => (Flow::Subshell, vec![vec![body]], redirects),
            NodeKind::If { redirects, .. } => {
                (Flow::Branch, if_arms(node, &mut conditions), redirects)
            }
            NodeKind::While {
                condition,
                body,
                redirects,
            }
            | NodeKind::Until {
                condition,
                body,
                redirects,
            } => {
                conditions.push(&**condition);
                repeats = Repeats::Perhaps;
                (Flow::Branch, vec![vec![body]], redirects)
            }
            NodeKind::For {
                var,
                words: list,
                body,
                redirects,
            }
            | NodeKind::Select {
                var,
                words: list,
                body,
                redirects,
            } => {
                variable = Some(self.take(var).written());
                words = self.words(list.iter().flatten());
                repeats = match words.iter().filter(|word| word.bare().is_some()).count() {
                    0 | 1 => Repeats::Perhaps,
                    _ => Repeats::AtLeastTwice,
                };
                (Flow::Branch, vec![vec![body]], redirects)
            }
            NodeKind::ForArith {
                init,
                body,
                redirects,
                ..
            } => {
                words.push(self.take(init));
                repeats = Repeats::Perhaps;
                (Flow::Branch, vec![vec![body]], redirects)
            }
            NodeKind::Case {
                word,
                patterns,
                redirects,
            } => {
                words = self.words(
                    patterns
                        .iter()
                        .flat_map(|arm| &arm.patterns)
                        .chain([&**word]),
                );
                // After `;&` or `;;&` one arm starts where another ends, as a loop's turn does.
                if patterns.iter().any(|arm| arm.terminator.ends_with('&')) {
                    repeats = Repeats::Perhaps;
                }
                (
                    Flow::Branch,
                    patterns
                        .iter()
                        .map(|arm| arm.body.iter().collect())
                        .collect(),
                    redirects,
                )
            }
            NodeKind::ArithmeticCommand {
                raw_content,
                redirects,
                ..
            } => {
                words.push(self.take(raw_content));
                (Flow::Group, Vec::new(), redirects)
            }
            NodeKind::Empty | NodeKind::Comment { .. } => (Flow::Group, Vec::new(), &[]),
            _ => {
                words.push(Word::unread(UNKNOWN_SYNTAX));
                (Flow::Group, Vec::new(), &[])
            }
        };
        let conditions = conditions.into_iter().map(|condition| {
            let condition = self.sequence([condition], depth)?;
            Ok(match node.kind {
                NodeKind::Until { .. } => Command::Negated(Box::new(condition)),
                _ => condition,
            })
        });
        let conditions = conditions.collect::<ParseResult<_>>()?;
        let bodies = arms
            .into_iter()
            .map(|arm| self.sequence(arm, depth))
            .collect::<ParseResult<_>>()?;
        Ok(Box::new(Compound {
            flow,
            words,
            variable,
            repeats,
            conditions,
            bodies,
            redirects: self.redirects(redirects),
        }))
    }
}

/// The end of the first line after `from` that ends in a word, and so not in an operator.
fn line_end(skeleton: &str, from: usize) -> usize {
    let rest = skeleton.as_bytes().get(from..).unwrap_or_default();
    rest.windows(3)
        .position(|end| end[0].is_ascii_digit() && &end[1..] == b" \n")
        .map_or(skeleton.len(), |at| from + at + 3)
}

/// The body of each condition, and then the `else`.
fn if_arms<'n>(mut node: &'n Node, conditions: &mut Vec<&'n Node>) -> Vec<Vec<&'n Node>> {
    let mut arms = Vec::new();
    loop {
        match &node.kind {
            NodeKind::If {
                condition,
                then_body,
                else_body,
                redirects,
            } if arms.is_empty() || redirects.is_empty() => {
                conditions.push(condition);
                arms.push(vec![&**then_body]);
                match else_body {
                    Some(next) => node = next,
                    None => return arms,
                }
            }
            _ => {
                arms.push(vec![node]);
                return arms;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::ast::ExpansionKind;
    use super::*;

    fn is_unread(word: &Word) -> bool {
        matches!(&word.parts[..], [Part::Expansion(it)] if matches!(it.kind, ExpansionKind::Unread))
    }

    #[test]
    fn a_node_with_no_model_is_unread() {
        // The scanner never passes `[[` on.
        let nodes = rable::parse("[[ a ]]", false).unwrap();
        let command = Skeleton::default().command(&nodes[0], 0).unwrap();
        assert!(matches!(command, Command::Compound(it) if is_unread(&it.words[0])));
    }

    #[test]
    fn a_word_that_the_tree_leaves_out_is_unread() {
        let mut skeleton = Skeleton::default();
        skeleton.token("#", 0);
        skeleton.word(Word::unread("a"), 0);
        let Ok(Command::List(items)) = skeleton.parse("", 0) else {
            panic!("it parses");
        };
        assert!(matches!(&items[..], [.., (Command::Simple(words, _), _)] if is_unread(&words[0])));
    }
}

//! Reads one word: its quotes, escapes and expansions.

use super::ast::{Expansion, ExpansionKind, Part, Word, name_length};
use super::error::{MAX_DEPTH, ParseError, ParseResult};
use super::escapes::{self, Dialect};
use super::scan::{Scanner, unclosed};

/// How much of an expansion's source is kept, in bytes.
const WRITTEN: usize = 120;
const ENDS_WORD: [char; 10] = [' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>'];

/// Where a word stands, which decides what a parenthesis or a bracket in it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WordPlace {
    /// Before a command's name, where `a[i << 1]=x` is one word.
    Assignment,
    /// In `a=(...)`, where `[i << 1]=x` is one word.
    Element,
    Argument,
    /// Between `[[` and `]]`, where `a=(` starts no array.
    Test,
    /// After `=~`.
    Regex,
}

impl Scanner<'_> {
    /// Reads the word that starts here. It has no parts if there is none.
    pub fn word(&mut self) -> ParseResult<Word> {
        self.word_in(WordPlace::Argument)
    }

    pub fn word_in(&mut self, place: WordPlace) -> ParseResult<Word> {
        let is_regex = place == WordPlace::Regex;
        let has_arrays = !is_regex && place != WordPlace::Test;
        let start = self.at;
        let mut parts = Vec::new();
        let name = name_length(self.rest());
        let may_have_subscript =
            place == WordPlace::Assignment && name > 0 || place == WordPlace::Element && name == 0;
        if may_have_subscript && self.rest()[name..].starts_with('[') {
            self.subscripted(&mut parts)?;
        }
        // Parentheses of `@(a|b)` and its kin that are still open.
        let mut groups = 0_usize;
        while let Some(next) = self.rest().chars().next() {
            let before = match parts.last() {
                Some(Part::Bare(text)) => text.as_str(),
                _ => "",
            };
            let is_process = self.rest().starts_with("<(") || self.rest().starts_with(">(");
            let opens_group = || is_regex || before.ends_with(['@', '?', '+', '*', '!']);
            if is_process || (has_arrays && next == '(' && before.ends_with('=') && groups == 0) {
                parts.push(self.expansion(false)?);
            } else if !ENDS_WORD.contains(&next) {
                self.piece(&mut parts, false)?;
            } else if groups > 0 || (is_regex && next == '|') || (next == '(' && opens_group()) {
                groups = groups + usize::from(next == '(') - usize::from(next == ')');
                self.literal(&mut parts, false);
            } else {
                break;
            }
        }
        if groups > 0 {
            return Err(unclosed("(", start));
        }
        Ok(Word {
            parts,
            span: self.span_from(start),
        })
    }

    /// Reads up to the `]` that ends a subscript. No blank or operator before that ends the word.
    fn subscripted(&mut self, parts: &mut Vec<Part>) -> ParseResult<()> {
        let (start, mut open) = (self.at, 0_usize);
        loop {
            match self.rest().as_bytes() {
                [] => return Err(unclosed("[", start)),
                [b'<' | b'>', b'(', ..] => parts.push(self.expansion(false)?),
                &[next, ..] => {
                    self.piece(parts, false)?;
                    open = open + usize::from(next == b'[') - usize::from(next == b']');
                    if next == b']' && open == 0 {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Reads all that is left as a here-doc's body: expansions count and quotes do not.
    pub fn expandable(&mut self) -> ParseResult<Vec<Part>> {
        let mut parts = Vec::new();
        let start = self.at;
        match self.quoted_text(&mut parts, None) {
            Err(ParseError::Syntax(..)) => {
                parts.push(self.part(ExpansionKind::Unread, true, start))
            }
            result => result?,
        }
        Ok(parts)
    }

    /// Reads `((...))` if one starts here, as opposed to two subshells.
    pub fn arithmetic(&mut self) -> ParseResult<Option<Vec<Part>>> {
        let Some(inside) = self.rest().strip_prefix("((") else {
            return Ok(None);
        };
        let Some(length) = closing(inside, b'(', b')').filter(|&at| inside[at..].starts_with("))"))
        else {
            return Ok(None);
        };
        let start = self.at + 2;
        self.at = start + length + 2;
        self.within(start..start + length).expandable().map(Some)
    }

    /// Reads one quotation, escape, expansion or character.
    fn piece(&mut self, parts: &mut Vec<Part>, quoted: bool) -> ParseResult<()> {
        let start = self.at;
        if self.eat("\\\n") {
        } else if self.rest().len() > 1 && self.eat("\\") {
            self.literal(parts, true);
        } else if self.eat("'") {
            let length = self.rest().find('\'').ok_or_else(|| unclosed("'", start))?;
            if quoted {
                // In "${x:-'...'}" single quotes hide a brace but not a substitution.
                parts.extend(self.within(start..self.at + length + 1).expandable()?);
            } else {
                push(parts, &self.rest()[..length], true);
            }
            self.at += length + 1;
        } else if self.eat("$'") {
            let length = unescaped(self.rest(), b'\'').ok_or_else(|| unclosed("$'", start))?;
            let text = escapes::decode(&self.rest()[..length], Dialect::Quote);
            push(parts, text.split('\0').next().unwrap_or_default(), true);
            self.at += length + 1;
        } else if self.eat("\"") || self.eat("$\"") {
            self.quoted_text(parts, Some("\""))?;
        } else if self.at_expansion() {
            parts.push(self.expansion(quoted)?);
        } else {
            self.literal(parts, quoted);
        }
        Ok(())
    }

    fn literal(&mut self, parts: &mut Vec<Part>, quoted: bool) {
        let length = self.rest().ceil_char_boundary(1);
        push(parts, &self.rest()[..length], quoted);
        self.at += length;
    }

    fn quoted_text(&mut self, parts: &mut Vec<Part>, end: Option<&str>) -> ParseResult<()> {
        let start = self.at;
        if self.rest().starts_with('"') {
            push(parts, "", true);
        }
        loop {
            let plain = self
                .rest()
                .find(['\\', '$', '`', '"'])
                .unwrap_or(self.rest().len());
            if plain > 0 {
                push(parts, &self.rest()[..plain], true);
                self.at += plain;
            }
            match self.rest().as_bytes() {
                [] => return end.map_or(Ok(()), |end| Err(unclosed(end, start))),
                _ if end.is_some_and(|end| self.eat(end)) => return Ok(()),
                [b'\\', b'\n', ..] => self.at += 2,
                [b'\\', next, ..] if b"$`\\".contains(next) || (*next == b'"' && end.is_some()) => {
                    self.at += 1;
                    self.literal(parts, true);
                }
                _ if self.at_expansion() => parts.push(self.expansion(true)?),
                _ => self.literal(parts, true),
            }
        }
    }

    fn at_expansion(&self) -> bool {
        match self.rest().strip_prefix('$') {
            Some(after) => after
                .trim_start_matches("\\\n")
                .starts_with(|c: char| c.is_ascii_alphanumeric() || "({[_@*#?-$!".contains(c)),
            None => self.rest().starts_with('`'),
        }
    }

    fn expansion(&mut self, quoted: bool) -> ParseResult<Part> {
        let start = self.at;
        if self.depth >= MAX_DEPTH {
            return Err(ParseError::too_deep());
        }
        self.depth += 1;
        let kind = if self.eat("<(") {
            ExpansionKind::ReadsFrom(self.script(true)?)
        } else if self.eat(">(") {
            ExpansionKind::WritesTo(self.script(true)?)
        } else if self.eat("(") {
            self.array()?
        } else if self.eat("`") {
            self.backticks(quoted)?
        } else {
            self.at += 1;
            self.dollar(quoted)?
        };
        self.depth -= 1;
        Ok(self.part(kind, quoted, start))
    }

    fn part(&self, kind: ExpansionKind, quoted: bool, start: usize) -> Part {
        let source = &self.text[start..self.at];
        let written = source[..source.floor_char_boundary(WRITTEN)].to_owned();
        Part::Expansion(Box::new(Expansion {
            kind,
            quoted,
            written,
        }))
    }

    fn dollar(&mut self, quoted: bool) -> ParseResult<ExpansionKind> {
        while self.eat("\\\n") {}
        let start = self.at;
        if let Some(parts) = self.arithmetic()? {
            Ok(ExpansionKind::Computed(parts))
        } else if self.eat("(") {
            self.script(true).map(ExpansionKind::Command)
        } else if self.eat("{") {
            self.parameter(quoted)
        } else if self.eat("[") {
            let end =
                self.at + closing(self.rest(), b'[', b']').ok_or_else(|| unclosed("$[", start))?;
            self.at = end + 1;
            self.within(start + 1..end)
                .expandable()
                .map(ExpansionKind::Computed)
        } else {
            self.at += name_length(self.rest()).max(1);
            Ok(ExpansionKind::Variable(
                self.text[start..self.at].to_owned(),
                Vec::new(),
            ))
        }
    }

    /// Reads what follows `${`.
    fn parameter(&mut self, quoted: bool) -> ParseResult<ExpansionKind> {
        let start = self.at;
        let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let special = usize::from(self.rest().starts_with(['@', '*']));
        self.at += self.rest().bytes().take_while(is_name).count().max(special);
        let name = self.text[start..self.at].to_owned();
        let operator = self.rest();
        let has_default = self.eat(":-") || self.eat(":=");
        // Subscripts and offsets are arithmetic, which reads as if it were in double quotes.
        let quoted = quoted || (!has_default && operator.starts_with(['[', ':']));
        let mut parts = Vec::new();
        while !self.eat("}") {
            if self.rest().is_empty() {
                return Err(unclosed("${", start));
            }
            if self.rest().starts_with("<(") && !quoted {
                parts.push(self.expansion(false)?);
            } else {
                self.piece(&mut parts, quoted)?;
            }
        }
        // `${ cmd; }` runs commands, and `${x@P}` those in the value.
        let runs_code = (name.is_empty() && operator.starts_with([' ', '\t', '\n', '|']))
            || self.text[..self.at].ends_with("@P}");
        Ok(if runs_code {
            ExpansionKind::Unread
        } else if has_default || operator.starts_with('}') {
            ExpansionKind::Variable(name, parts)
        } else if operator.starts_with(":?") || operator.starts_with('?') {
            ExpansionKind::Variable(
                name,
                vec![self.part(ExpansionKind::Computed(parts), quoted, start)],
            )
        } else {
            ExpansionKind::Computed(parts)
        })
    }

    fn backticks(&mut self, quoted: bool) -> ParseResult<ExpansionKind> {
        let start = self.at;
        let length = unescaped(self.rest(), b'`').ok_or_else(|| unclosed("`", start))?;
        let inside = &self.rest()[..length];
        self.at += length + 1;
        let mut text = String::new();
        let mut chars = inside.chars().peekable();
        while let Some(c) = chars.next() {
            let escaped = chars
                .next_if(|&next| c == '\\' && ("$`\\".contains(next) || (quoted && next == '"')));
            text.push(escaped.unwrap_or(c));
        }
        let mut scanner = if text == inside {
            self.within(start..start + length)
        } else {
            self.rewritten(&text, start)
        };
        match scanner.script(false) {
            Err(ParseError::Syntax(..)) => Ok(ExpansionKind::Unread),
            result => result.map(ExpansionKind::Command),
        }
    }

    /// Reads what follows `name=(`.
    fn array(&mut self) -> ParseResult<ExpansionKind> {
        let start = self.at;
        let mut parts = Vec::new();
        loop {
            self.skip_blanks();
            if self.eat(")") {
                return Ok(ExpansionKind::Computed(parts));
            }
            if !self.eat("\n") {
                let before = self.at;
                parts.extend(self.word_in(WordPlace::Element)?.parts);
                if self.at == before {
                    return Err(unclosed("(", start));
                }
            }
        }
    }
}

fn push(parts: &mut Vec<Part>, text: &str, quoted: bool) {
    match (parts.last_mut(), quoted) {
        (Some(Part::Quoted(last)), true) | (Some(Part::Bare(last)), false) => last.push_str(text),
        (_, true) => parts.push(Part::Quoted(text.to_owned())),
        (_, false) => parts.push(Part::Bare(text.to_owned())),
    }
}

/// The first `end` that no backslash escapes.
fn unescaped(text: &str, end: u8) -> Option<usize> {
    let mut escaped = false;
    text.bytes().position(|byte| {
        let found = byte == end && !escaped;
        escaped = byte == b'\\' && !escaped;
        found
    })
}

/// The `close` that matches an `open` just before `text`.
fn closing(text: &str, open: u8, close: u8) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match *text.as_bytes().get(at)? {
            b'\\' => at += 1,
            b'\'' => at += 1 + text[at + 1..].find('\'')?,
            b'"' => at += 1 + unescaped(&text[at + 1..], b'"')?,
            byte if byte == open => depth += 1,
            byte if byte == close && depth == 0 => return Some(at),
            byte if byte == close => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

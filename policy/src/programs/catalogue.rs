//! What execgate knows about programs, read from `data/programs.toml`, which explains each key.

use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use crate::model::{data, glob};

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// An entry is read when a command first names it.
static READ: [OnceLock<Box<Program>>; ENTRIES.len()] = [const { OnceLock::new() }; _];
static UNKNOWN_PROGRAM: LazyLock<Program> = LazyLock::new(Program::default);

/// What is known of the program with this plain name; the defaults if nothing is.
pub(crate) fn find(name: &str) -> &'static Program {
    let mut wild = WILD_NAMES.iter();
    let by_wildcard = || Some(wild.find(|(names, _)| glob::matches(names, name))?.1);
    match exactly_named(name).or_else(by_wildcard) {
        Some(index) => READ[index].get_or_init(|| data::read(ENTRIES[index])),
        None => &UNKNOWN_PROGRAM,
    }
}

/// Whether a program of this plain name is a POSIX shell.
pub fn is_shell(name: &str) -> bool {
    find(name).role == Role::Shell
}

/// Whether a program of this plain name should stay among [`crate::Host::parents`] after it has
/// replaced itself with another, as a shell does with its last command.
pub fn execs_in_place(name: &str) -> bool {
    let program = find(name);
    program.role == Role::Shell || program.execs_in_place
}

/// Words, written in one string.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct WordSet(String);

impl WordSet {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|member| member == word)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Program {
    pub names: WordSet,
    pub role: Role,
    pub family: Option<String>,
    pub dashed: bool,
    pub execs_in_place: bool,
    pub is_group: bool,
    pub options: Options,
    pub syntax: ArgSyntax,
    pub whole_options: WordSet,
    pub takes_data: bool,
    pub chdir: WordSet,
    pub needs_operand: bool,
    pub acts_here: bool,
    pub follows_links: bool,
    pub script_first: WordSet,
    pub writes: Writes,
    pub writes_if: WordSet,
    pub write_options: WordSet,
    pub inert: Inert,
    pub inert_options: WordSet,
    pub inert_input: bool,
    pub keywords: WordSet,
    pub code_options: WordSet,
    pub prints: Prints,
    pub effect: Effect,
    pub folders: Option<FolderEffect>,
    pub runs: Runs,
    pub find: FindWords,
    pub subcommand: Vec<Program>,
}

impl Program {
    pub fn is_listed(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn can_write(&self) -> bool {
        self.writes != Writes::Nothing || !self.write_options.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    #[default]
    Other,
    Shell,
    Builtin,
    Interpreter,
    Database,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ArgSyntax {
    #[default]
    Getopt,
    GlobalsFirst,
    WholeWords,
    MostlyValues,
    Signal,
    Find,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Writes {
    #[default]
    Nothing,
    Operands,
    Destination,
    SourcesAndDestination,
    OfOperand,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Inert {
    #[default]
    Nothing,
    Script,
    Everything,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Prints {
    #[default]
    Unknown,
    Echo,
    Printf,
    Input,
    InputAlways,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Effect {
    #[default]
    None,
    ChangeFolder,
    LeaveFolder,
    Declare,
    Unset,
    SetsNamed,
    PrintsToVariable,
    Evaluates,
    Alias,
    Hash,
    SetOptions,
    Shift,
    Succeeds,
    Exit,
    Return,
    Break,
}

/// What a program does to the folders that its operands name.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FolderEffect {
    Makes,
    MakesLast,
    Clones,
    Removes,
    Links,
}

/// How a launcher takes the command that it starts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Runs {
    pub form: CommandForm,
    pub certainty: Certainty,
    pub program: Option<String>,
    pub packages: bool,
    pub after_dashes: bool,
    pub suspects: bool,
    pub skip: usize,
    pub skip_unless: WordSet,
    pub moves: bool,
    pub moves_if: WordSet,
    pub scope: RunScope,
    pub transparent: bool,
    pub assignments: bool,
    pub appends: bool,
    pub replace: WordSet,
    pub until: WordSet,
    pub splits_at_nul: WordSet,
    pub ignores_input: WordSet,
    pub escapes: Vec<String>,
    pub option_endings: WordSet,
    pub unless: WordSet,
    pub words_if: WordSet,
    pub script_options: WordSet,
    pub prefix_options: WordSet,
    pub program_options: WordSet,
    pub module_options: WordSet,
    pub variables: WordSet,
    pub config_operands: bool,
    pub config_options: WordSet,
    pub config_keys: WordSet,
    pub tool_keys: WordSet,
    pub reads_input: bool,
    pub reads_input_if: WordSet,
}

impl Runs {
    /// Whether its operands are shell code for the calling shell, as with `eval` and `source`.
    pub fn is_code(&self) -> bool {
        self.scope == RunScope::Shell && self.form != CommandForm::Words
    }
}

/// How sure it is that a command starts as it is written, the surest first.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Certainty {
    #[default]
    Certain,
    /// Its file or its parent is not known, so what an allowlist lacks is left to the gate.
    Likely,
    /// It is loaded with no exec, so it needs no allowlist entry.
    Loaded,
    /// It may be other words. A refusal by its name alone only defers.
    Possible,
    /// It is more likely other words. Any refusal only defers.
    Suspected,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CommandForm {
    #[default]
    Nothing,
    Words,
    Joined,
    Script,
    ScriptOrWords,
    ScriptAndWords,
    File,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RunScope {
    #[default]
    Child,
    Shell,
    Later,
    Daemon,
    Remote,
}

/// The words of `find`'s expression.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FindWords {
    pub bare: WordSet,
    pub tests: WordSet,
    pub neutral: WordSet,
    pub blind: WordSet,
    pub execs: WordSet,
    pub removers: WordSet,
    pub roams: WordSet,
    pub printers: WordSet,
}

/// They are split up when first needed: a command uses few of a program's subcommands.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Options {
    written: WordSet,
    #[serde(skip)]
    split: OnceLock<Vec<KnownOption>>,
}

/// One option, in all its spellings.
#[derive(Debug)]
pub(crate) struct KnownOption {
    pub spellings: Vec<String>,
    pub takes: Takes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Takes {
    /// So many values, the first of which may be attached.
    Values(usize),
    /// A value only if it is attached.
    Attached,
}

impl Options {
    pub fn all(&self) -> &[KnownOption] {
        let known = |option: &str| {
            let spellings = option.trim_end_matches(['=', '?']);
            let takes = match &option[spellings.len()..] {
                "?" => Takes::Attached,
                placeholders => Takes::Values(placeholders.len()),
            };
            KnownOption {
                spellings: spellings.split('|').map(str::to_owned).collect(),
                takes,
            }
        };
        self.split
            .get_or_init(|| self.written.iter().map(known).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_parses_and_no_name_has_two() {
        for program in ENTRIES.map(data::read::<Program>) {
            for name in program.names.iter() {
                assert_eq!(
                    find(&name.replace('*', "1")).names.0,
                    program.names.0,
                    "{name}"
                );
            }
        }
    }
}
